"""An nvidia-smi for ssh hosts: eight H100s at a steady 91%. It answers --query-gpu, once or in a loop."""

import re
import sys
import time

arguments = " ".join(sys.argv[1:])
query, loop = re.search(r"--query-gpu=(\S+)", arguments), re.search(r"(?:^| )(-l|--loop)", arguments)
while query:
    for index in range(8):
        known = {"index": index, "uuid": f"GPU-{index}", "name": "NVIDIA H100 80GB HBM3", "count": 8}
        known |= {"utilization.gpu": 91, "memory.used": 40000, "memory.total": 81559, "temperature.gpu": 60}
        known |= {"power.draw": 500, "pci.bus_id": f"00000000:1{index}:00.0"}
        print(", ".join(str(known.get(field, "[N/A]")) for field in query[1].split(",")), flush=True)
    if not loop:
        break
    time.sleep(1)
