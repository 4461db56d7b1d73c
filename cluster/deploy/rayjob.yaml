# One sweep on a Ray cluster of its own, for KubeRay 1.6 or later. See docs/deploy.md.
# Set the entrypoint, the image and the service account, then: kubectl apply -f rayjob.yaml
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: podium
spec:
  entrypoint: >-
    podium sweep s3://YOUR-BUCKET/photos --out s3://YOUR-BUCKET/runs/first --time 1h --address auto
  # A retry gets a new cluster, on which the same command resumes the run.
  backoffLimit: 2
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  rayClusterSpec:
    rayVersion: "2.61.0"
    # KubeRay keeps a random token in a Secret, and gives it to every container that needs it.
    authOptions:
      mode: token
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
      idleTimeoutSeconds: 300
    headGroupSpec:
      # The operator and the submitter call the dashboard, so it listens on the pod's address.
      # This service keeps it inside Kubernetes.
      serviceType: ClusterIP
      enableIngress: false
      rayStartParams:
        num-cpus: "0"  # no trials on the head
      template:
        spec:
          serviceAccountName: &account podium
          containers:
            - name: head
              image: &image registry.example.com/podium:0.2.1
              env: &env
                - {name: PODIUM_CACHE_DIR, value: /cache}
                - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
              resources:
                requests: {cpu: "2", memory: 16Gi}
                limits: {cpu: "4", memory: 16Gi}
              securityContext: &unprivileged
                runAsNonRoot: true
                allowPrivilegeEscalation: false
              volumeMounts: &mounts
                - {name: cache, mountPath: /cache}
          volumes: &volumes
            - {name: cache, emptyDir: {}}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 1
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: *account
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: worker
                image: *image
                env: *env
                resources:
                  requests: &worker {cpu: "4", memory: 24Gi, nvidia.com/gpu: "1"}
                  limits: *worker
                securityContext: *unprivileged
                volumeMounts: *mounts
            volumes: *volumes
