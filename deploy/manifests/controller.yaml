# Made by `cargo xtask generate`. Do not edit.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nodevouch-controller
  namespace: "nodevouch"
  labels:
    app.kubernetes.io/name: nodevouch
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: nodevouch
      app.kubernetes.io/component: controller
---
apiVersion: v1
kind: Service
metadata:
  name: nodevouch
  namespace: "nodevouch"
  labels:
    app.kubernetes.io/name: nodevouch
spec:
  selector:
    app.kubernetes.io/name: nodevouch
    app.kubernetes.io/component: controller
  ports:
    - {name: https, port: 443, targetPort: https}
    - {name: admin, port: 8080, targetPort: admin}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: nodevouch-controller
  namespace: "nodevouch"
  labels:
    app.kubernetes.io/name: nodevouch
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: nodevouch
      app.kubernetes.io/component: controller
  template:
    metadata:
      labels:
        app.kubernetes.io/component: controller
        app.kubernetes.io/name: nodevouch
    spec:
      serviceAccountName: nodevouch-controller
      priorityClassName: "system-cluster-critical"
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      enableServiceLinks: false
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, operator: Exists}
        - {key: node-role.kubernetes.io/master, operator: Exists}
        - {key: node-role.kubernetes.io/controlplane, operator: Exists}
        - {key: node-role.kubernetes.io/controller, operator: Exists}
        - {key: node-role.kubernetes.io/api-server, operator: Exists}
        - {key: CriticalAddonsOnly, operator: Exists}
        - {key: "nodevouch.io/unverified", operator: Exists}
        # Until a cloud's controller has run, every node of a new cluster has this taint and the startup taint.
        - {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists}
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference:
                matchExpressions:
                  - {key: node-role.kubernetes.io/control-plane, operator: Exists}
            - weight: 100
              preference:
                matchExpressions:
                  - {key: node-role.kubernetes.io/master, operator: Exists}
            - weight: 100
              preference:
                matchExpressions:
                  - {key: node-role.kubernetes.io/controlplane, operator: Exists}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: nodevouch
                    app.kubernetes.io/component: controller
      # A node that lacks one of these keys gets no score from them. So control planes win even where there is only
      # one: a replica on a worker would add a trusted node, and no availability.
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: nodevouch
              app.kubernetes.io/component: controller
        - maxSkew: 1
          topologyKey: node-role.kubernetes.io/control-plane
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: nodevouch
              app.kubernetes.io/component: controller
      containers:
        - name: controller
          image: "localhost/nodevouch:0.1.0"
          imagePullPolicy: IfNotPresent
          command: [/nodevouch-controller]
          args:
            - --shutdown-delay=5s
            - --log-format=text
            - --log-level=info
            - "--fact-labels=hostname,kernel.version,os.id,os.version"
            - --name-label=true
            - "--report-grace=15m"
            - "--startup-taint=nodevouch.io/unverified"
            - "--rule-removal-delay=60s"
            - "--writable-annotations="
            - "--writable-labels=*"
            - "--writable-resources="
            - "--writable-taints="
            - --brake=true
            - --brake-nodes=10
            - --brake-percent=25
            - "--brake-window=10m"
            - "--silent-after=15m"
          ports:
            - {name: https, containerPort: 8443}
            - {name: admin, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 3
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 20
            timeoutSeconds: 5
          resources:
            limits:
              memory: 160Mi
            requests:
              cpu: 20m
              memory: 80Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
