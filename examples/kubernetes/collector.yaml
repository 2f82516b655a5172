# One collector on each GPU node. The image needs glibc, chmod, and the release archive in /opt/stallwatch.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: stallwatch
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: stallwatch}
  template:
    metadata:
      labels: {app.kubernetes.io/name: stallwatch}
    spec:
      nodeSelector: {nvidia.com/gpu.present: "true"} # the label of NVIDIA's GPU Operator
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      automountServiceAccountToken: false
      securityContext:
        runAsUser: 0
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: set-directory-mode # world-writable and sticky like /tmp, for all users' jobs
          image: stallwatch
          command: [chmod, "1777", /run/stallwatch]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: records, mountPath: /run/stallwatch}
      containers:
        - name: collector
          image: stallwatch
          command: [/opt/stallwatch/bin/stallwatch, serve, "--listen=$(POD_IP):9877", "--node=$(NODE_NAME)"]
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          ports:
            - {name: metrics, containerPort: 9877}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            initialDelaySeconds: 10
            timeoutSeconds: 5
          resources:
            requests: {cpu: 10m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [DAC_READ_SEARCH]} # to read every user's records
          volumeMounts:
            - {name: records, mountPath: /run/stallwatch, readOnly: true}
      volumes:
        - name: records
          hostPath: {path: /run/stallwatch, type: DirectoryOrCreate}
