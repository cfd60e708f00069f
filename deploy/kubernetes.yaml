# Untested: this manifest has not been applied to a cluster. See docs/failover.md.
#
# A replica group of three, on three nodes. Build the image from the Dockerfile, name it below, and run
#   kubectl create secret generic contrail --from-literal=CONTRAIL_ACCESS_KEY=admin \
#     --from-literal=CONTRAIL_SECRET_KEY=... --from-literal=CONTRAIL_CLUSTER_SECRET=...
# Clients in the cluster use contrail:9876 as their name server, or contrail:8081 for gRPC.

# The stable address. It comes first, since a pod learns only of the services that exist at its start.
apiVersion: v1
kind: Service
metadata:
  name: contrail
spec:
  selector:
    app: contrail
  ports:
    - {name: namesrv, port: 9876}
    - {name: vip, port: 10909}
    - {name: broker, port: 10911}
    - {name: grpc, port: 8081}
    - {name: http, port: 8080}
---
# The members' names, which they need before any is ready.
apiVersion: v1
kind: Service
metadata:
  name: contrail-peers
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app: contrail
  ports:
    - {name: peers, port: 10912}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: contrail
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app: contrail
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: contrail
spec:
  serviceName: contrail-peers
  replicas: 3
  # The first start needs all three. Updates still go one at a time, each until it is ready.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app: contrail
  template:
    metadata:
      labels:
        app: contrail
    spec:
      # A stop takes at most stopDelaySeconds and 12 s more, and then closes the store.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app: contrail
      containers:
        - name: contrail
          image: contrail:latest
          imagePullPolicy: IfNotPresent
          # A node that starts before its own name resolves stops, and is started again.
          args:
            - --data=/data/contrail
            - --advertise=$(POD_IP)
            - --peers=contrail-0.contrail-peers,contrail-1.contrail-peers,contrail-2.contrail-peers
            - --set=stableAddress=$(CONTRAIL_SERVICE_HOST)
            - --set=stopDelaySeconds=10
          env:
            - name: POD_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
            # For commands under kubectl exec, which must work while no pod is ready.
            - name: NAMESRV_ADDR
              value: contrail-0.contrail-peers:9876;contrail-1.contrail-peers:9876;contrail-2.contrail-peers:9876
          envFrom:
            - secretRef:
                name: contrail
          # It takes longer to fail than an election does. There is no liveness probe: a member that
          # fetches a copy has no HTTP port meanwhile, and one that cannot go on ends by itself.
          readinessProbe:
            httpGet: {path: /readyz, port: 8080}
            periodSeconds: 2
            failureThreshold: 3
          resources:
            requests: {cpu: "1", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 100Gi
