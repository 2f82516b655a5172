# The image needs the release archive in /opt/stallwatch. collector.yaml creates the host directory.
apiVersion: batch/v1
kind: Job
metadata:
  name: solver
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 2
  podFailurePolicy:
    rules:
      - action: FailJob # a deadlock or an application fault would recur on retry
        onExitCodes: {operator: In, values: [82, 83]}
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: solver
          image: solver
          command: [/opt/stallwatch/bin/stallwatch, run, --kill-after=5m, --, solver]
          resources:
            limits: {nvidia.com/gpu: 1}
          volumeMounts:
            - {name: records, mountPath: /run/stallwatch} # for the node's collector
          livenessProbe:
            exec:
              command: [/opt/stallwatch/bin/stallwatch, check, --pid=1]
            periodSeconds: 60
            timeoutSeconds: 15
            failureThreshold: 10
      volumes:
        - name: records
          hostPath: {path: /run/stallwatch, type: Directory}
