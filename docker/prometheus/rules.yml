# Prometheus alert rules for myopolar. Name this file under `rule_files`, and call the job `myopolar`.
# Every replica shows the same queue, workers and drift, so each rule takes their maximum.
groups:
  - name: myopolar-health
    rules:
      - alert: MyopolarDown
        expr: up{job="myopolar"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} gives no metrics. Check the service, its database and the key."

      - alert: MyopolarNoWorker
        expr: max by (job) (myopolar_queue_depth) unless on (job) myopolar_worker
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker is ready, so nothing is analysed. Run `myopolar doctor`.

      - alert: MyopolarQueueSlow
        expr: max by (job) (myopolar_queue_age_seconds) > 300
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A study has waited over five minutes. Check the workers, or add one.

      - alert: MyopolarAnalysesCrash
        expr: sum by (job) (max by (job, worker) (increase(myopolar_lost_batches_total[1h]))) > 0
        labels: {severity: warning}
        annotations:
          summary: An analysis crashed or timed out in the last hour. The worker's log names the studies.

      - alert: MyopolarDeliveriesFailed
        expr: max by (job, destination) (myopolar_deliveries{status="failed"}) > 0
        labels: {severity: critical}
        annotations:
          summary: "Results did not reach {{ $labels.destination }} and are no longer tried. GET /deliveries?status=failed says why."

      - alert: MyopolarDeliveriesStuck
        expr: max by (job, destination) (myopolar_deliveries{status="pending"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Results have waited for {{ $labels.destination }} for half an hour. Run `myopolar doctor`."

  # This month and the last are each set against the same camera's earlier months.
  - name: myopolar-drift
    rules:
      - record: month:myopolar_drift_share:max
        expr: max by (job, camera, measure, months_ago) (myopolar_drift_share{origin="patient"})
      - record: month:myopolar_drift_sample_size:max
        expr: max by (job, camera, measure, months_ago) (myopolar_drift_sample_size{origin="patient"})

      - record: before:myopolar_drift_sample_size:sum
        expr: sum without (months_ago) (month:myopolar_drift_sample_size:max{months_ago!~"0|1"})
      - record: before:myopolar_drift_share:mean
        expr: |
          sum without (months_ago) (
            month:myopolar_drift_share:max{months_ago!~"0|1"} * month:myopolar_drift_sample_size:max
          ) / before:myopolar_drift_sample_size:sum

      # The change in a share, where it is over four standard errors, by the arcsine test.
      - record: month:myopolar_drift_share:change
        expr: |
          (
            month:myopolar_drift_share:max{months_ago=~"0|1"}
            - ignoring (months_ago) group_left before:myopolar_drift_share:mean
          ) and (
            2 * abs(
              asin(sqrt(month:myopolar_drift_share:max))
              - ignoring (months_ago) group_left asin(sqrt(before:myopolar_drift_share:mean))
            ) > 4 * sqrt(
              1 / (month:myopolar_drift_sample_size:max >= 30)
              + ignoring (months_ago) group_left 1 / before:myopolar_drift_sample_size:sum
            )
          )

      - alert: MyopolarVerdictsChanged
        expr: abs(month:myopolar_drift_share:change{measure=~"normal|equivocal|abnormal"}) > 0.1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The share of {{ $labels.measure }} verdicts on {{ $labels.camera }} has changed. If its typical map has not moved, look at the referrals."

      - alert: MyopolarTroubleRose
        expr: month:myopolar_drift_share:change{measure=~"no_verdict|failed_fit|corrected_fit|withheld"} > 0.05
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The share of {{ $labels.measure }} on {{ $labels.camera }} has risen. See the site performance page."

      # A new camera has no earlier months, and is the usual cause.
      - alert: MyopolarOutOfScope
        expr: |
          month:myopolar_drift_share:max{measure="out_of_scope", months_ago=~"0|1"} > 0.2
          and month:myopolar_drift_sample_size:max >= 10
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The site's model does not cover many studies of {{ $labels.camera }}. Their reports say what differs."

      # Adapting the model moves the typical map too, but onto the normal limits.
      - alert: MyopolarTypicalMapMoved
        expr: |
          max by (job, camera, months_ago) (
            myopolar_drift_map_change_percent{origin="patient", months_ago=~"0|1"} > 2
            and myopolar_drift_map_distance_percent > 2
          )
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The typical map of {{ $labels.camera }} has moved. Ask what changed in the camera or its reconstruction."
