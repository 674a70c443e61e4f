# A job is known by its file and its mode, so a dry run or a preflight with a night's config raises no alert.
# A night is one run of the nightly job (nightly.prom) or of a tree's job (tree-*.prom). The label `catalogue` says which.
groups:
  - name: levelshift
    rules:
      - alert: LevelshiftNoFinishedRun
        # The second half fires where no night of either kind is collected.
        expr: |
          time() - levelshift_last_finished_timestamp_seconds{textfile=~".*(nightly|/tree-[^/]+).prom", mode="upgrade"} > 36 * 3600
          or absent(levelshift_last_finished_timestamp_seconds{textfile=~".*(nightly|/tree-[^/]+).prom", mode="upgrade"})
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: 'No nightly upgrade of {{ or $labels.catalogue "any catalogue or tree" }} has finished in 36 hours.'
      - alert: LevelshiftNoWeeklyCheck
        expr: |
          time() - levelshift_last_finished_timestamp_seconds{textfile=~".*weekly.prom", mode="preflight"} > 8 * 86400
          or absent(levelshift_last_finished_timestamp_seconds{textfile=~".*weekly.prom", mode="preflight"})
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: No weekly levelshift check has finished in 8 days.
      - alert: LevelshiftRunKilled
        # A killed run stays in progress for good. Raise the hours if your runs take longer.
        expr: |
          levelshift_run_in_progress{textfile=~".*(nightly|/tree-[^/]+).prom", mode="upgrade"} == 1
            and time() - levelshift_last_started_timestamp_seconds > 3 * 3600
          or levelshift_run_in_progress{textfile=~".*weekly.prom", mode="preflight"} == 1
            and time() - levelshift_last_started_timestamp_seconds > 12 * 3600
        labels:
          severity: warning
        annotations:
          summary: "The {{ $labels.mode }} of {{ $labels.catalogue }} was killed, or hangs. Run levelshift status on it."
      - alert: LevelshiftPackagesFailed
        expr: levelshift_packages{textfile=~".*(nightly|/tree-[^/]+).prom", mode="upgrade", outcome="failed"} > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} packages failed in {{ $labels.catalogue }}. Run levelshift status on it."
      - alert: LevelshiftNeedsAPerson
        # It resolves before the next night, so a second bad night alerts again, and a bad weekly check only once.
        expr: |
          (
            levelshift_exit_status{textfile=~".*(nightly|/tree-[^/]+).prom", mode="upgrade"} != 0
            or levelshift_exit_status{textfile=~".*weekly.prom", mode="preflight"} != 0
          )
          and time() - levelshift_last_run_timestamp_seconds < 12 * 3600
        labels:
          severity: warning
        annotations:
          summary: "The {{ $labels.mode }} of {{ $labels.catalogue }} ended with exit {{ $value }}. Run levelshift status on it."
