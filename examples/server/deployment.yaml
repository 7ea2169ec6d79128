# Runs the controller on Kubernetes, from an image of your own that has tenure; see docs/many-jobs.md.
# The second replica is the standby, and nothing listens on a port.
apiVersion: apps/v1
kind: Deployment
metadata: {name: tenure}
spec:
  replicas: 2
  selector: {matchLabels: {app: tenure}}
  template:
    metadata: {labels: {app: tenure}}
    spec:
      containers:
        - name: tenure
          image: example.com/tenure
          command: [tenure, serve, --standby, --state, "postgres://tenure@db/tenure"]
          env: [{name: XDG_CACHE_HOME, value: /tmp}]
          envFrom: [{secretRef: {name: tenure}}]
