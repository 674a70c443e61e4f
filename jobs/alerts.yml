groups:
  - name: levelshift
    rules:
      - alert: LevelshiftNoFinishedRun
        # The second half fires where the job has never run, or its file is no longer collected.
        expr: |
          time() - levelshift_last_finished_timestamp_seconds{mode="upgrade"} > 36 * 3600
          or absent(levelshift_last_finished_timestamp_seconds{mode="upgrade"})
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: No levelshift upgrade has finished in 36 hours.
      - alert: LevelshiftPackagesFailed
        expr: levelshift_packages{outcome="failed"} > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} packages failed in {{ $labels.catalogue }}. Run levelshift report."
      - alert: LevelshiftNeedsAPerson
        expr: levelshift_exit_status != 0
        labels:
          severity: info
        annotations:
          summary: "levelshift ended with exit {{ $value }} on {{ $labels.catalogue }}. Run levelshift report."
