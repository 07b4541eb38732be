# ML Metadata's store: postgresql://tabrail@tabrail-metadata:5432/tabrail
# First: kubectl create secret generic tabrail-metadata --from-literal=password=...
apiVersion: v1
kind: Service
metadata:
  name: tabrail-metadata
spec:
  clusterIP: None
  selector:
    app: tabrail-metadata
  ports:
    - port: 5432
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tabrail-metadata
spec:
  serviceName: tabrail-metadata
  selector:
    matchLabels:
      app: tabrail-metadata
  template:
    metadata:
      labels:
        app: tabrail-metadata
        # Tasks have no Istio sidecar, so they could not reach a database that had one.
        sidecar.istio.io/inject: "false"
    spec:
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        fsGroup: 999
      containers:
        - name: postgres
          image: postgres:15
          env:
            - {name: POSTGRES_USER, value: tabrail}
            - {name: PGDATA, value: /var/lib/postgresql/data/store}
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: {name: tabrail-metadata, key: password}
          readinessProbe:
            exec:
              command: [pg_isready, -U, tabrail]
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 10Gi
