# Serves the model of a workspace through KServe, at /v1/models/churn, and follows pushes and rollbacks.
# Set the name in both places, the image and the workspace.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: churn
spec:
  predictor:
    minReplicas: 1
    containers:
      - name: kserve-container
        image: REGISTRY/tabrail:serve
        command: [tabrail, serve, --name=churn, --host=0.0.0.0, --port=8080, --workspace=/mnt/tabrail/workspace]
        ports:
          - {containerPort: 8080, protocol: TCP}
        resources:
          requests: {cpu: 250m, memory: 1Gi}
          limits: {cpu: "2", memory: 2Gi}
        readinessProbe:
          httpGet: {path: /healthz, port: 8080}
        volumeMounts:
          - {name: tabrail, mountPath: /mnt/tabrail, readOnly: true}
    volumes:
      - name: tabrail
        persistentVolumeClaim: {claimName: tabrail, readOnly: true}
