# Needs:  kubectl create configmap levelshift --from-file="/etc/levelshift/levelshift.toml"
# One list, so that the later jobs can refer to the first one's settings.
apiVersion: v1
kind: List
items:
  - apiVersion: batch/v1
    kind: CronJob
    metadata:
      name: levelshift-nightly
    spec:
      # This is true where there are only trees. tree.yaml has their job.
      suspend: false
      # Clocks change between 22:00 and 04:00, so this time comes exactly once in every time zone.
      schedule: "30 4 * * *"
      concurrencyPolicy: Forbid
      jobTemplate:
        spec:
          backoffLimit: 2
          podFailurePolicy: &failures
            rules:
              # After exit 3 a retry would find every problem "known", and turn the job green.
              - action: FailJob
                onExitCodes: {operator: In, values: [2, 3]}
          template:
            spec:
              restartPolicy: Never
              # Time to finish the commits in hand and write the report.
              terminationGracePeriodSeconds: 120
              automountServiceAccountToken: false
              # The user that owns the packages. No fsGroup: it would change every file's group.
              securityContext: &user {runAsNonRoot: true, runAsUser: 1000, runAsGroup: 1000}
              initContainers: &own-reports
                # A fresh volume belongs to root. This container does not mount the catalogue.
                - name: own-reports
                  image: levelshift:0.4.0
                  command: [find, "/var/lib/levelshift/reports", -maxdepth, "0", -uid, "0", -exec, chown, "1000:1000", "{}", +]
                  securityContext:
                    runAsNonRoot: false
                    runAsUser: 0
                    readOnlyRootFilesystem: true
                    allowPrivilegeEscalation: false
                    capabilities: {drop: [ALL], add: [CHOWN]}
                  volumeMounts:
                    - {name: reports, mountPath: "/var/lib/levelshift/reports"}
              containers:
                - name: levelshift
                  image: levelshift:0.4.0
                  args: [upgrade, --config, "/etc/levelshift/levelshift.toml", --metrics, "/var/lib/levelshift/reports/nightly.prom"]
                  # levelshift shares these limits out among its workers, so a greedy package fails alone.
                  resources: &resources
                    requests: {cpu: "1", memory: 2Gi}
                    limits: {cpu: "2", memory: 2Gi}
                  securityContext: &confined {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false}
                  volumeMounts: &mounts
                    - {name: catalogue, mountPath: "/srv/workshop"}
                    - {name: reports, mountPath: "/var/lib/levelshift/reports"}
                    - {name: config, mountPath: "/etc/levelshift"}
                    - {name: tmp, mountPath: /tmp}
              volumes: &volumes
                - {name: catalogue, persistentVolumeClaim: {claimName: workshop}}
                - {name: reports, persistentVolumeClaim: {claimName: levelshift-reports}}
                - {name: config, configMap: {name: levelshift}}
                - {name: tmp, emptyDir: {}}
  - apiVersion: batch/v1
    kind: CronJob
    metadata:
      name: levelshift-prune
    spec:
      schedule: "15 6 * * 0"
      concurrencyPolicy: Forbid
      jobTemplate:
        spec:
          backoffLimit: 2
          podFailurePolicy: *failures
          template:
            spec:
              restartPolicy: Never
              terminationGracePeriodSeconds: 120
              automountServiceAccountToken: false
              securityContext: *user
              initContainers: *own-reports
              containers:
                - name: levelshift
                  image: levelshift:0.4.0
                  args: [prune, --config, "/etc/levelshift/levelshift.toml"]
                  resources: *resources
                  securityContext: *confined
                  volumeMounts: *mounts
              volumes: *volumes
  - apiVersion: batch/v1
    kind: CronJob
    metadata:
      name: levelshift-weekly
    spec:
      schedule: "30 6 * * 0"
      concurrencyPolicy: Forbid
      jobTemplate:
        spec:
          backoffLimit: 2
          podFailurePolicy: *failures
          template:
            spec:
              restartPolicy: Never
              terminationGracePeriodSeconds: 120
              automountServiceAccountToken: false
              securityContext: *user
              initContainers: *own-reports
              containers:
                - name: levelshift
                  image: levelshift:0.4.0
                  args: [preflight, --config, "/etc/levelshift/levelshift.toml", --deep, --metrics, "/var/lib/levelshift/reports/weekly.prom"]
                  resources: *resources
                  securityContext: *confined
                  volumeMounts: *mounts
              volumes: *volumes
