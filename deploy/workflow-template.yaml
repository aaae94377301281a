# Trains one fold a pod, each on its own GPU, into one folder on a shared volume; then evaluates and reports.
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata:
  name: warpline
spec:
  entrypoint: run
  arguments:
    parameters:
      - name: image
        value: warpline:latest
        description: Built from deploy/Dockerfile.
      - name: volume
        value: warpline
        description: A ReadWriteMany claim, mounted at /volume.
      - name: data
        value: /volume/data
        description: A file or folder of order-book data.
      - name: runs
        value: /volume/runs
        description: The run's folder is made in here, and named after the workflow.
      - name: config
        value: /dev/null
        description: A TOML file of settings. The default is an empty one.
      - name: folds
        value: "3"
      - name: trials
        value: "3"
      - name: device
        value: cuda
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    fsGroup: 1000
  volumes:
    - name: volume
      persistentVolumeClaim:
        claimName: "{{workflow.parameters.volume}}"
  templates:
    - name: run
      steps:
        - - name: train
            template: train
            withSequence:
              count: "{{workflow.parameters.folds}}"
            arguments:
              parameters:
                - name: fold
                  value: "{{item}}"
        - - name: evaluate
            template: evaluate
        - - name: report
            template: report

    - name: train
      inputs:
        parameters:
          - name: fold
      # A lost pod goes on from its checkpoint. Exit code 2 is bad input, which no retry mends.
      retryStrategy: &retries
        limit: "5"
        retryPolicy: Always
        expression: lastRetry.exitCode != "2"
        backoff:
          duration: 10s
          factor: 2
      container:
        image: "{{workflow.parameters.image}}"
        command: [warpline]
        args:
          - train
          - --out={{workflow.parameters.runs}}/{{workflow.name}}
          - --config={{workflow.parameters.config}}
          - --device={{workflow.parameters.device}}
          - --folds={{workflow.parameters.folds}}
          - --trials={{workflow.parameters.trials}}
          - --fold={{inputs.parameters.fold}}
          - --resume
          - --
          - "{{workflow.parameters.data}}"
        resources: &gpu
          limits:
            nvidia.com/gpu: "1"
        volumeMounts: &mounts
          - name: volume
            mountPath: /volume

    - name: evaluate
      retryStrategy: *retries
      container:
        image: "{{workflow.parameters.image}}"
        command: [warpline]
        args:
          - evaluate
          - --models-dir={{workflow.parameters.runs}}/{{workflow.name}}
          - --output={{workflow.parameters.runs}}/{{workflow.name}}/evaluation.json
          - --device={{workflow.parameters.device}}
        resources: *gpu
        volumeMounts: *mounts

    - name: report
      retryStrategy: *retries
      container:
        image: "{{workflow.parameters.image}}"
        command: [warpline]
        args:
          - report
          - "{{workflow.parameters.runs}}/{{workflow.name}}"
        volumeMounts: *mounts
