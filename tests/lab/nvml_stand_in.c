/* libnvidia-ml.so.1 for a machine with no GPU, built against NVIDIA's own nvml.h so that the compiler checks every
 * signature and layout. NVML_GPUS has a letter for each GPU: b busy, f free, m under MIG, u with unified memory,
 * l lost, r needing a reset, t throttled after an Xid, c crowded with processes. NVML_INIT is what nvmlInit gives.
 * With -DOLD_DRIVER it has only the older of each pair of calls. */
#if __has_include(<nvml.h>)
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MIB = 1 << 20, CROWD = 300 };

struct nvmlDevice_st {
    char kind;
    unsigned index;
};
static struct nvmlDevice_st devices[16], instance = {'i'};
static unsigned device_count;

#define ANSWER(condition, statement) \
    if (device->kind == 'r') \
        return NVML_ERROR_RESET_REQUIRED; \
    if (!(condition)) \
        return NVML_ERROR_NOT_SUPPORTED; \
    statement; \
    return NVML_SUCCESS

static unsigned setting(const char *name)
{
    return getenv(name) ? (unsigned)strtoul(getenv(name), NULL, 10) : 0;
}

nvmlReturn_t nvmlInit_v2(void)
{
    const char *kinds = getenv("NVML_GPUS");
    for (device_count = 0; kinds && kinds[device_count]; device_count++)
        devices[device_count] = (struct nvmlDevice_st){kinds[device_count], device_count};
    return (nvmlReturn_t)setting("NVML_INIT");
}

nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned length)
{
    snprintf(version, length, "580.95.05");
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlSystemGetProcessName(unsigned pid, char *name, unsigned length)
{
    snprintf(name, length, "/usr/bin/train-%u", pid);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count)
{
    *count = device_count;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device)
{
    *device = &devices[index];
    return devices[index].kind == 'l' ? NVML_ERROR_UNKNOWN : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned length)
{
    ANSWER(1, snprintf(name, length, "NVIDIA H100 80GB HBM3"));
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned length)
{
    ANSWER(1, snprintf(uuid, length, "GPU-00000000-0000-0000-0000-%012u", device->index));
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t *pci)
{
    memset(pci, 'x', sizeof *pci);
    ANSWER(1, snprintf(pci->busId, sizeof pci->busId, NVML_DEVICE_PCI_BUS_ID_FMT, 0, 0x1A + 16 * device->index, 0));
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *rates)
{
    ANSWER(device->kind != 'm', (*rates = (nvmlUtilization_t){strchr("fu", device->kind) ? 0 : 97, 41}));
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory)
{
    ANSWER(!strchr("um", device->kind),
           (*memory = (nvmlMemory_t){.total = 81559ULL * MIB, .free = 10000ULL * MIB, .used = 71559ULL * MIB}));
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned *milliwatts)
{
    ANSWER(1, *milliwatts = device->kind == 'u' ? 11170 : 632250);
}

nvmlReturn_t nvmlDeviceGetEnforcedPowerLimit(nvmlDevice_t device, unsigned *milliwatts)
{
    ANSWER(device->kind != 'u', *milliwatts = 700000);
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *mhz)
{
    ANSWER(type == NVML_CLOCK_SM, *mhz = 1755);
}

nvmlReturn_t nvmlDeviceGetMaxClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *mhz)
{
    ANSWER(type == NVML_CLOCK_SM, *mhz = 1980);
}

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t type, nvmlEccCounterType_t counter,
                                         unsigned long long *count)
{
    ANSWER(1, *count = type == NVML_MEMORY_ERROR_TYPE_UNCORRECTED && counter == NVML_VOLATILE_ECC ? 0 : 12);
}

nvmlReturn_t nvmlDeviceGetRemappedRows(nvmlDevice_t device, unsigned *corrected, unsigned *uncorrected,
                                       unsigned *pending, unsigned *failed)
{
    ANSWER(1, (*corrected = *uncorrected = *pending = 1, *failed = 0));
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *current, unsigned *pending)
{
    ANSWER(device->kind == 'm', *current = *pending = NVML_DEVICE_MIG_ENABLE);
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned *count)
{
    ANSWER(1, *count = 7);
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index, nvmlDevice_t *handle)
{
    *handle = &instance;
    return device->kind == 'm' && (index == 1 || index == 4) ? NVML_SUCCESS : NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetP2PStatus(nvmlDevice_t device, nvmlDevice_t peer, nvmlGpuP2PCapsIndex_t kind,
                                    nvmlGpuP2PStatus_t *status)
{
    ANSWER(kind == NVML_P2P_CAPS_INDEX_NVLINK,
           *status = device->index / 2 == peer->index / 2 ? NVML_P2P_STATUS_OK : NVML_P2P_STATUS_NOT_SUPPORTED);
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v2(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_v2_t *list)
{
    unsigned room = *count;
    *count = device->kind == 'c' ? CROWD : device->kind == 'b' ? 2 : 0;
    for (unsigned i = 0; i < *count && *count <= room; i++)
        list[i] = (nvmlProcessInfo_v2_t){5000001 + i, i ? (unsigned long long)NVML_VALUE_NOT_AVAILABLE : 2194ULL * MIB};
    return *count <= room ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE;
}

/* As on the drivers that widened this call's entries to 32 bytes. */
nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_t *list)
{
    ANSWER(1, memset(list, 0x7F, 32 * (size_t)*count));
}

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *set)
{
    *set = (nvmlEventSet_t)devices;
    return NVML_SUCCESS;
}

static nvmlDevice_t faulted;

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long types, nvmlEventSet_t set)
{
    ANSWER(set && types == nvmlEventTypeXidCriticalError, faulted = device->kind == 't' ? device : faulted);
}

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t *data, unsigned timeout_ms)
{
    *data = (nvmlEventData_t){faulted, nvmlEventTypeXidCriticalError, 31};
    faulted = NULL;
    return set && !timeout_ms && data->device ? NVML_SUCCESS : NVML_ERROR_TIMEOUT;
}

static unsigned long long clock_events(nvmlDevice_t device)
{
    return device->kind == 't' ? nvmlClocksThrottleReasonHwThermalSlowdown : nvmlClocksEventReasonSwPowerCap;
}

#ifdef OLD_DRIVER
nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensor, unsigned *celsius)
{
    ANSWER(sensor == NVML_TEMPERATURE_GPU, *celsius = 64);
}

nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device, unsigned long long *reasons)
{
    ANSWER(1, *reasons = clock_events(device));
}
#else
nvmlReturn_t nvmlDeviceGetTemperatureV(nvmlDevice_t device, nvmlTemperature_t *heat)
{
    ANSWER(heat->version == nvmlTemperature_v1 && heat->sensorType == NVML_TEMPERATURE_GPU, heat->temperature = 64);
}

nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t device, unsigned long long *reasons)
{
    ANSWER(1, *reasons = clock_events(device));
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory)
{
    if (memory->version != nvmlMemory_v2)
        return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    if (device->kind == 'm')
        return NVML_ERROR_NO_PERMISSION;
    unsigned long long total = device->kind == 'i' ? 20000 : 81559, used = device->kind == 'i' ? 1500 : 71000;
    ANSWER(device->kind != 'u',
           (*memory = (nvmlMemory_v2_t){.total = total * MIB, .reserved = 559ULL * MIB, .used = used * MIB}));
}
#endif
#endif
