# One tree. Copy this with another version for each further tree, and with another time:
# two trees that ran at once would both report a new problem. cronjob.yaml explains the settings that it shares.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: levelshift-tree-1.3.0
spec:
  schedule: "30 5 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      podFailurePolicy:
        rules:
          - action: FailJob
            onExitCodes: {operator: In, values: [2, 3]}
      template:
        spec:
          restartPolicy: Never
          terminationGracePeriodSeconds: 120
          automountServiceAccountToken: false
          # There is no init container: the first build, which you run by hand, needs the volumes' owner set already.
          securityContext: {runAsNonRoot: true, runAsUser: 1000, runAsGroup: 1000}
          containers:
            - name: levelshift
              image: levelshift:0.4.0
              args: [upgrade, --config, "/etc/levelshift/levelshift.toml", --trees, "/srv/trees", --to, 1.3.0, --metrics, "/var/lib/levelshift/reports/tree-1.3.0.prom"]
              resources:
                requests: {cpu: "1", memory: 2Gi}
                limits: {cpu: "2", memory: 2Gi}
              securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false}
              volumeMounts:
                - {name: catalogue, mountPath: "/srv/workshop", readOnly: true}
                - {name: trees, mountPath: "/srv/trees"}
                - {name: reports, mountPath: "/var/lib/levelshift/reports"}
                - {name: config, mountPath: "/etc/levelshift"}
                - {name: tmp, mountPath: /tmp}
          volumes:
            - {name: catalogue, persistentVolumeClaim: {claimName: workshop}}
            - {name: trees, persistentVolumeClaim: {claimName: levelshift-trees}}
            - {name: reports, persistentVolumeClaim: {claimName: levelshift-reports}}
            - {name: config, configMap: {name: levelshift}}
            - {name: tmp, emptyDir: {}}
