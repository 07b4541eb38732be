# Shared by all steps. It needs a storage class that offers ReadWriteMany, writable by user 1000.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: tabrail
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 100Gi
