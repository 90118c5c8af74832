# InferenceX's b300-cw: five nodes of 8 B300 in partition b300, with enroot and pyxis.
# It reads the same environment variables as runners/launch_b300-cw.sh. See ../launch.md.
launch: 1
name: b300-cw
backend: {type: slurm, partition: b300}   # from a laptop, add ssh: LOGIN_NODE

gpu_variant: b300
gpus: ${GPU_COUNT:-${TP}}
nodes: ${NODES:-1}
ttl: 180m

workspace: ${GITHUB_WORKSPACE:-.}
scripts:
  - ${SCRIPT_STEM}_${FRAMEWORK}${SPEC_SUFFIX}.sh
  - ${SCRIPT_STEM}${FALLBACK_SUFFIX}${SPEC_SUFFIX}.sh

image: ${IMAGE}
image_folder: ${SQUASH_FOLDER}
folders: [/tmp/gharunner/hf-hub-cache]
mounts: ["/tmp/gharunner/hf-hub-cache:${HF_HUB_CACHE}"]
mount_home: true

result: ${RESULT_FILENAME}.json
columns: [output_throughput, median_ttft_ms]

variables:
  SCRIPT_STEM: benchmarks/single_node/${SCENARIO_SUBDIR}${EXP_NAME%%_*}_${PRECISION}_b300
  SCENARIO_SUBDIR: fixed_seq_len/
  SPEC_SUFFIX: ""
  FALLBACK_SUFFIX: ""
  SQUASH_FOLDER: /tmp/gharunner/squash   # on the node: the import fails on root-squashed NFS
  HF_HUB_CACHE: /mnt/hf_hub_cache/
  PORT: 8888
  RESULT_FILENAME: "${EXP_NAME}_${PRECISION}_${FRAMEWORK}_tp${TP}-ep${EP_SIZE:-1}-dpa${DP_ATTENTION:-false}\
    _disagg-${DISAGG:-false}_spec-${SPEC_DECODING:-none}_conc${CONC}_${RUNNER_NAME:-b300-cw}"

rules:
  - when: {SPEC_DECODING: mtp}
    set: {SPEC_SUFFIX: _mtp}
  - when: {FRAMEWORK: trt}
    set: {FALLBACK_SUFFIX: _trt}
  - when: {MODEL: openai/gpt-oss-120b, FRAMEWORK: trt}
    set: {SQUASH_FOLDER: ""}   # pyxis fetches this image itself
  - when: {IS_MULTINODE: 'true'}
    set: {NODES: 2}            # so that it is refused, not run on one node

pass: [MODEL, ISL, OSL, CONC, MAX_MODEL_LEN, EP_SIZE, DP_ATTENTION, RANDOM_RANGE_RATIO, RUNNER_NAME, HF_TOKEN]

# As a sweep. Cases on one node would share PORT, so also give `backend` sbatch_options: [--exclusive].
# matrix: {TP: [4, 8], CONC: [4, 16, 64]}
# parallel: 2
