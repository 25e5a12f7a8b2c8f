# `promtool test rules docker/prometheus/rules.test.yml`
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: a replica stops answering
    interval: 1m
    input_series:
      - {series: 'up{job="myopolar", instance="a"}', values: '1x5 0x10'}
      - {series: 'up{job="other", instance="b"}', values: '0x15'}
    alert_rule_test:
      - {eval_time: 5m, alertname: MyopolarDown}
      - eval_time: 10m
        alertname: MyopolarDown
        exp_alerts:
          - exp_labels: {job: myopolar, instance: a, severity: critical}
            exp_annotations: {summary: "a gives no metrics. Check the service, its database and the key."}

  - name: the worker goes, and the queue ages
    interval: 1m
    input_series:
      - {series: 'myopolar_queue_depth{job="myopolar"}', values: '0x30'}
      - {series: 'myopolar_worker{job="myopolar", worker="w"}', values: '1x9 stale'}
      - {series: 'myopolar_queue_age_seconds{job="myopolar"}', values: '0x9 60+60x20'}
    alert_rule_test:
      - {eval_time: 9m, alertname: MyopolarNoWorker}
      - eval_time: 13m
        alertname: MyopolarNoWorker
        exp_alerts:
          - exp_labels: {job: myopolar, severity: critical}
            exp_annotations: {summary: "No worker is ready, so nothing is analysed. Run `myopolar doctor`."}
      - {eval_time: 15m, alertname: MyopolarQueueSlow}
      - eval_time: 25m
        alertname: MyopolarQueueSlow
        exp_alerts:
          - exp_labels: {job: myopolar, severity: critical}
            exp_annotations: {summary: "A study has waited over five minutes. Check the workers, or add one."}

  - name: one crash
    interval: 1m
    input_series:
      - {series: 'myopolar_lost_batches_total{job="myopolar", worker="w"}', values: '0x9 1x80'}
    alert_rule_test:
      - {eval_time: 9m, alertname: MyopolarAnalysesCrash}
      - eval_time: 11m
        alertname: MyopolarAnalysesCrash
        exp_alerts:
          - exp_labels: {job: myopolar, severity: warning}
            exp_annotations: {summary: "An analysis crashed or timed out in the last hour. The worker's log names the studies."}
      - {eval_time: 80m, alertname: MyopolarAnalysesCrash}

  - name: one destination is down and another is only busy, as two replicas show
    interval: 1m
    input_series:
      - {series: 'myopolar_deliveries{job="myopolar", instance="a", destination="ehr", status="pending"}', values: '1+1x40'}
      - {series: 'myopolar_deliveries{job="myopolar", instance="b", destination="ehr", status="pending"}', values: '1+1x40'}
      - {series: 'myopolar_deliveries{job="myopolar", instance="a", destination="pacs", status="pending"}', values: '3x20 0 3x20'}
      - {series: 'myopolar_deliveries{job="myopolar", instance="a", destination="ehr", status="failed"}', values: '0x34 1x5'}
      - {series: 'myopolar_deliveries{job="myopolar", instance="a", destination="pacs", status="failed"}', values: '0x40'}
    alert_rule_test:
      - {eval_time: 20m, alertname: MyopolarDeliveriesStuck}
      - {eval_time: 20m, alertname: MyopolarDeliveriesFailed}
      - eval_time: 40m
        alertname: MyopolarDeliveriesStuck
        exp_alerts:
          - exp_labels: {job: myopolar, destination: ehr, severity: warning}
            exp_annotations: {summary: "Results have waited for ehr for half an hour. Run `myopolar doctor`."}
      - eval_time: 40m
        alertname: MyopolarDeliveriesFailed
        exp_alerts:
          - exp_labels: {job: myopolar, destination: ehr, severity: critical}
            exp_annotations: {summary: "Results did not reach ehr and are no longer tried. GET /deliveries?status=failed says why."}

  - name: verdicts change beyond chance on one camera alone
    interval: 1m
    input_series:
      - {series: 'myopolar_drift_share{origin="patient", camera="changed", measure="abnormal", months_ago="2"}', values: '0.3x70'}
      - {series: 'myopolar_drift_sample_size{origin="patient", camera="changed", measure="abnormal", months_ago="2"}', values: '500x70'}
      - {series: 'myopolar_drift_share{origin="patient", camera="changed", measure="abnormal", months_ago="0"}', values: '0.55x70'}
      - {series: 'myopolar_drift_sample_size{origin="patient", camera="changed", measure="abnormal", months_ago="0"}', values: '100x70'}
      - {series: 'myopolar_drift_share{origin="patient", camera="changed", measure="abnormal", months_ago="3"}', values: '0.32x70'}
      - {series: 'myopolar_drift_sample_size{origin="patient", camera="changed", measure="abnormal", months_ago="3"}', values: '400x70'}
      - {series: 'myopolar_drift_share{origin="patient", camera="chance", measure="abnormal", months_ago="2"}', values: '0.3x70'}
      - {series: 'myopolar_drift_sample_size{origin="patient", camera="chance", measure="abnormal", months_ago="2"}', values: '500x70'}
      - {series: 'myopolar_drift_share{origin="patient", camera="chance", measure="abnormal", months_ago="0"}', values: '0.55x70'}
      - {series: 'myopolar_drift_sample_size{origin="patient", camera="chance", measure="abnormal", months_ago="0"}', values: '30x70'}
      - {series: 'myopolar_drift_share{origin="patient", camera="slight", measure="abnormal", months_ago="2"}', values: '0.3x70'}
      - {series: 'myopolar_drift_sample_size{origin="patient", camera="slight", measure="abnormal", months_ago="2"}', values: '500x70'}
      - {series: 'myopolar_drift_share{origin="patient", camera="slight", measure="abnormal", months_ago="0"}', values: '0.39x70'}
      - {series: 'myopolar_drift_sample_size{origin="patient", camera="slight", measure="abnormal", months_ago="0"}', values: '90000x70'}
      - {series: 'myopolar_drift_share{origin="simulated", camera="phantom", measure="abnormal", months_ago="2"}', values: '0.3x70'}
      - {series: 'myopolar_drift_sample_size{origin="simulated", camera="phantom", measure="abnormal", months_ago="2"}', values: '500x70'}
      - {series: 'myopolar_drift_share{origin="simulated", camera="phantom", measure="abnormal", months_ago="0"}', values: '0.9x70'}
      - {series: 'myopolar_drift_sample_size{origin="simulated", camera="phantom", measure="abnormal", months_ago="0"}', values: '100x70'}
    alert_rule_test:
      - {eval_time: 30m, alertname: MyopolarVerdictsChanged}
      - eval_time: 65m
        alertname: MyopolarVerdictsChanged
        exp_alerts:
          - exp_labels: {camera: changed, measure: abnormal, months_ago: "0", severity: warning}
            exp_annotations: {summary: "The share of abnormal verdicts on changed has changed. If its typical map has not moved, look at the referrals."}

  - name: fits began to fail last month; fewer withheld results are good news
    interval: 1m
    input_series:
      - {series: 'myopolar_drift_share{origin="patient", camera="A", measure="failed_fit", months_ago="2"}', values: '0x70'}
      - {series: 'myopolar_drift_sample_size{origin="patient", camera="A", measure="failed_fit", months_ago="2"}', values: '500x70'}
      - {series: 'myopolar_drift_share{origin="patient", camera="A", measure="failed_fit", months_ago="1"}', values: '0.1x70'}
      - {series: 'myopolar_drift_sample_size{origin="patient", camera="A", measure="failed_fit", months_ago="1"}', values: '100x70'}
      - {series: 'myopolar_drift_share{origin="patient", camera="A", measure="withheld", months_ago="2"}', values: '1x70'}
      - {series: 'myopolar_drift_sample_size{origin="patient", camera="A", measure="withheld", months_ago="2"}', values: '500x70'}
      - {series: 'myopolar_drift_share{origin="patient", camera="A", measure="withheld", months_ago="0"}', values: '0x70'}
      - {series: 'myopolar_drift_sample_size{origin="patient", camera="A", measure="withheld", months_ago="0"}', values: '100x70'}
      - {series: 'myopolar_drift_share{origin="patient", camera="few", measure="failed_fit", months_ago="2"}', values: '0x70'}
      - {series: 'myopolar_drift_sample_size{origin="patient", camera="few", measure="failed_fit", months_ago="2"}', values: '500x70'}
      - {series: 'myopolar_drift_share{origin="patient", camera="few", measure="failed_fit", months_ago="0"}', values: '1x70'}
      - {series: 'myopolar_drift_sample_size{origin="patient", camera="few", measure="failed_fit", months_ago="0"}', values: '5x70'}
    alert_rule_test:
      - eval_time: 65m
        alertname: MyopolarTroubleRose
        exp_alerts:
          - exp_labels: {camera: A, measure: failed_fit, months_ago: "1", severity: warning}
            exp_annotations: {summary: "The share of failed_fit on A has risen. See the site performance page."}

  - name: a new camera is outside the scope
    interval: 1m
    input_series:
      - {series: 'myopolar_drift_share{origin="patient", camera="new", measure="out_of_scope", months_ago="0"}', values: '1x70'}
      - {series: 'myopolar_drift_sample_size{origin="patient", camera="new", measure="out_of_scope", months_ago="0"}', values: '12x70'}
      - {series: 'myopolar_drift_share{origin="patient", camera="few", measure="out_of_scope", months_ago="0"}', values: '1x70'}
      - {series: 'myopolar_drift_sample_size{origin="patient", camera="few", measure="out_of_scope", months_ago="0"}', values: '3x70'}
      - {series: 'myopolar_drift_share{origin="patient", camera="old", measure="out_of_scope", months_ago="0"}', values: '0.05x70'}
      - {series: 'myopolar_drift_sample_size{origin="patient", camera="old", measure="out_of_scope", months_ago="0"}', values: '200x70'}
    alert_rule_test:
      - eval_time: 65m
        alertname: MyopolarOutOfScope
        exp_alerts:
          - exp_labels: {camera: new, measure: out_of_scope, months_ago: "0", severity: warning}
            exp_annotations: {summary: "The site's model does not cover many studies of new. Their reports say what differs."}

  - name: one camera's map moves, one was always far off, and one has been adapted to
    interval: 1m
    input_series:
      - {series: 'myopolar_drift_map_distance_percent{origin="patient", camera="moved", months_ago="0"}', values: '4.5x70'}
      - {series: 'myopolar_drift_map_change_percent{origin="patient", camera="moved", months_ago="0"}', values: '3x70'}
      - {series: 'myopolar_drift_map_distance_percent{origin="patient", camera="moved", months_ago="3"}', values: '4x70'}
      - {series: 'myopolar_drift_map_change_percent{origin="patient", camera="moved", months_ago="3"}', values: '3x70'}
      - {series: 'myopolar_drift_map_distance_percent{origin="patient", camera="far", months_ago="0"}', values: '5x70'}
      - {series: 'myopolar_drift_map_change_percent{origin="patient", camera="far", months_ago="0"}', values: '0.6x70'}
      - {series: 'myopolar_drift_map_distance_percent{origin="patient", camera="adapted", months_ago="0"}', values: '0.5x70'}
      - {series: 'myopolar_drift_map_change_percent{origin="patient", camera="adapted", months_ago="0"}', values: '4.4x70'}
    alert_rule_test:
      - eval_time: 65m
        alertname: MyopolarTypicalMapMoved
        exp_alerts:
          - exp_labels: {camera: moved, months_ago: "0", severity: warning}
            exp_annotations: {summary: "The typical map of moved has moved. Ask what changed in the camera or its reconstruction."}
