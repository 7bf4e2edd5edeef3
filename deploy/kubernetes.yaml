# Two sidecars in front of a cluster. They keep no state, and share the follower's work through the cluster.
#
# Build and push the image, set it and SPLADECAR_URL below, then:
#   kubectl create secret generic spladecar --from-file=password --from-file=token --from-file=ca.pem
#   kubectl apply --filename deploy/kubernetes.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: spladecar
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: spladecar}
  template:
    metadata:
      labels: {app.kubernetes.io/name: spladecar}
    spec:
      automountServiceAccountToken: false
      # The service's links would set variables that start with SPLADECAR_.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: spladecar
          image: spladecar:latest
          env:
            - {name: SPLADECAR_URL, value: "https://opensearch:9200"}
            - {name: SPLADECAR_USERNAME, value: spladecar}
            - {name: SPLADECAR_PASSWORD_FILE, value: /secrets/password}
            - {name: SPLADECAR_TOKEN_FILE, value: /secrets/token}
            - {name: SPLADECAR_CA_CERT, value: /secrets/ca.pem}
          ports:
            - {name: http, containerPort: 9280}
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {cpu: "2", memory: 2Gi}
          # The first start downloads the model.
          startupProbe:
            httpGet: {path: /_spladecar/health, port: http}
            periodSeconds: 5
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /_spladecar/health, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          # Only the port: a restart does not cure a cluster that is down.
          livenessProbe:
            tcpSocket: {port: http}
            periodSeconds: 10
          lifecycle:
            # Lets the service stop sending requests before the sidecar drains. Needs Kubernetes 1.30.
            preStop:
              sleep: {seconds: 5}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: secrets, mountPath: /secrets, readOnly: true}
            - {name: models, mountPath: /models}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: secrets
          secret: {secretName: spladecar, defaultMode: 288} # 0440
        - {name: models, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: spladecar
spec:
  selector: {app.kubernetes.io/name: spladecar}
  ports:
    - {name: http, port: 9280, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: spladecar
spec:
  minAvailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: spladecar}
