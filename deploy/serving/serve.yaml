# Serves the model of a workspace at http://tabrail-serve:8501, and follows pushes and rollbacks.
# Set the image and the workspace. For s3://, leave the volume out and create the secret
# tabrail-storage, with the AWS_* variables as its keys.
apiVersion: v1
kind: Service
metadata:
  name: tabrail-serve
spec:
  selector:
    app: tabrail-serve
  ports:
    - port: 8501
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tabrail-serve
spec:
  replicas: 2
  selector:
    matchLabels:
      app: tabrail-serve
  template:
    metadata:
      labels:
        app: tabrail-serve
    spec:
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
      containers:
        - name: serve
          image: REGISTRY/tabrail:serve
          command: [tabrail, serve, --host=0.0.0.0, --workspace=/mnt/tabrail/workspace]
          envFrom:
            - secretRef: {name: tabrail-storage, optional: true}
          ports:
            - containerPort: 8501
          resources:
            requests: {cpu: 250m, memory: 1Gi}
          # The port opens once the model is loaded and warm.
          startupProbe:
            httpGet: &status {path: /healthz, port: 8501}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe: {httpGet: *status, timeoutSeconds: 5}
          livenessProbe: {httpGet: *status, timeoutSeconds: 10, failureThreshold: 6}
          lifecycle:
            preStop:  # Keeps answering until the Service has stopped sending requests.
              exec: {command: [sleep, "5"]}
          volumeMounts:
            - {name: tabrail, mountPath: /mnt/tabrail, readOnly: true}
      volumes:
        - name: tabrail
          persistentVolumeClaim: {claimName: tabrail}
