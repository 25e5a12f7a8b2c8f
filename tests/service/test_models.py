from myopolar.inference.bundle import STARTERS, Bundle
from myopolar.service.models import Models


def test_going_back_undoes_the_last_switch_whatever_its_kind(database):
    starters = {kind: Bundle.read(folder) for kind, folder in STARTERS.items()}
    models = Models(database)
    for kind in ("perfusion", "mde", "perfusion"):
        starter = starters[kind]
        models.use(Bundle.seal(starter.manifest.model_copy(update={"name": "own"}), starter.files))
        assert models.previous().sha256 == starter.sha256
    assert models.previous("mde").sha256 == starters["mde"].sha256
