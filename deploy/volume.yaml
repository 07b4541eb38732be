# Shared by all steps, unless the data and the workspace are on s3:// or gs://.
# It needs a storage class that offers ReadWriteMany.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: tabrail
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 100Gi
---
# A fresh volume belongs to root, and the steps run as user 1000.
apiVersion: batch/v1
kind: Job
metadata:
  name: tabrail-volume-owner
spec:
  ttlSecondsAfterFinished: 600
  template:
    metadata:
      labels:
        sidecar.istio.io/inject: "false"
    spec:
      restartPolicy: OnFailure
      containers:
        - name: chown
          image: postgres:15  # Any image with chown will do, and the database needs this one.
          command: [chown, "1000:1000", /mnt/tabrail]
          securityContext: {runAsUser: 0}
          volumeMounts:
            - {name: tabrail, mountPath: /mnt/tabrail}
      volumes:
        - name: tabrail
          persistentVolumeClaim: {claimName: tabrail}
