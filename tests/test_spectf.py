import csv
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

from myopolar.cohorts.measures import agreement, auc


def test_real_patients_through_the_service_on_celery(clustered, real_data):
    maps, read_as_abnormal = defaultdict(list), {}
    for row in csv.DictReader((real_data / "spectf" / "cohort.csv").read_text().splitlines()):
        segments = [float(row[f"seg{number}"]) for number in range(1, 18)]
        maps[row["study"]].append({"phase": row["phase"], "segments": segments})
        read_as_abnormal[row["study"]] = row["study_abnormal"] == "1"
    with ThreadPoolExecutor(8) as pool:
        studies = list(pool.map(clustered.analysed, ({"maps": m} for m in maps.values())))
    assert [study["status"] for study in studies] == ["done"] * 80
    opinions, truth = [s["report"]["abnormal"] for s in studies], [*read_as_abnormal.values()]
    assert auc([opinion["probability"] for opinion in opinions], truth).value >= 0.80
    doubted = [study["verdict"] != "normal" for study in studies]
    assert agreement(doubted, truth).sensitivity >= 0.85
