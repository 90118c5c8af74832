# iris-lab fills in the braces.
name: workers
platform:
  local:
controller:
  local:
    port: {port}
worker_provider:
scale_groups:
  gb200-pair:
    num_vms: 2
    buffer_slices: 1
    max_slices: 1
    resources:
      cpu: 144
      ram: 512GB
      disk: 100GB
      device_type: gpu
      device_variant: GB200
      device_count: 4
      capacity_type: on-demand
    worker:
      attributes:
        nvlink.domain: rack-0
    slice_template:
      num_vms: 2
      local:
