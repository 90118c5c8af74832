# Marin's daily GPU canary on CoreWeave. Copy it to the top of a Marin checkout, and run it from there:
#   gpudeck canary run marin-canary-ferry.yaml --scheduled
# Export the four secrets below, AWS_ENDPOINT_URL (the R2 endpoint), SLACK_WEBHOOK_URL, and whatever
# `iris cluster start` needs: Docker, and R2_ACCESS_KEY_ID and R2_SECRET_ACCESS_KEY.
ferry: 1
name: canary-gpu
limit: 180m
if_running: replace

backend:
  type: iris
  config: &iris_config lib/iris/examples/coreweave-canary.yaml

env:
  IRIS_CONFIG: *iris_config
  WANDB_ENTITY: marin-community
  WANDB_PROJECT: marin

start: .venv/bin/iris -v --config="$IRIS_CONFIG" cluster start

job:
  command: [python, -m, experiments.ferries.canary_ferry]
  options: {cpu: 1, memory: 2GB, disk: 4GB, extra: cpu}
  env:
    MARIN_PREFIX: s3://marin-na/marin/
    CANARY_ACCELERATOR: gpu
    CANARY_BATCH_SIZE: 16
    CANARY_TARGET_TOKENS: 6553600
  secrets: [WANDB_API_KEY, HF_TOKEN, AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY]
  pass_env: [AWS_ENDPOINT_URL]

metrics: "{output_path}/tracker_metrics.jsonl"
min_steps: 40
max_loss: 8.0
max_wall_clock: 7200
wandb_url: https://wandb.ai/marin-community/marin/runs/{run_id}

profile: >
  .venv/bin/python -m marin.profiling.cli summarize
  --run-target "$RUN_ID" --entity "$WANDB_ENTITY" --project "$WANDB_PROJECT"

# On a shared controller, leave out `stop` and `node_pools`.
stop: .venv/bin/iris -v --config="$IRIS_CONFIG" cluster stop
node_pools:
  delete: true
  namespace: iris-canary # a guard: the run is refused if the Iris config says otherwise

hook: |
  issue=$(gh issue create --title "[canary-gpu] $CANARY_CATEGORY in $RUN_ID" \
    --label bug --label canary --body-file "$CANARY_REPORT")
  printf '*Root cause:* %s\n*Issue:* %s\n' "$CANARY_CATEGORY" "$issue" >"$CANARY_MESSAGE"
