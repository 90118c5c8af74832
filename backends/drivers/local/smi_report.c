#include "backends/drivers/local/smi_report.h"

#include "backends/model/smi.h"
#include "backends/system/child.h"
#include "backends/system/files.h"

#include <stdio.h>
#include <stdlib.h>

enum { TIMEOUT_MS = 15000, FURTHER_START_MS = 5000 };

/* Its complaints are among the lines. `starts` is how often the query starts nvidia-smi, which a sick node slows. */
static bool run_query(const char *query, int starts, struct strlist *lines, const struct cancel *cancel,
                      struct error *err)
{
    struct command command = {0};
    struct run run = {.timeout_ms = TIMEOUT_MS + (starts - 1) * FURTHER_START_MS};
    STRLIST_ADD(&command.argv, "/bin/sh", "-c", "eval \"$1\" 2>&1", "nvidia-smi", query);
    bool ok = child_run(&command, &run, cancel, err);
    if (!ok && !cancel_fired(cancel))
        error_set(err, ERR_SYSTEM, "nvidia-smi does not answer; look for NVRM lines in `sudo dmesg`");
    strlist_split(lines, strbuf_text(&run.out), "\r\n");
    run_clear(&run);
    command_clear(&command);
    return ok;
}

/* Asks again without a field that the driver refuses, and for each GPU apart if a lost one fails the whole query. */
static bool ask_gpus(struct smi_reader *reader, bool apart, const struct cancel *cancel, struct error *err)
{
    struct strbuf query = {0};
    struct strlist lines = {0};
    if (apart)
        smi_query_each(reader, SMI_MOST_GPUS_HERE, &query);
    else
        smi_query(reader, &query);
    int starts = apart ? SMI_MOST_GPUS_HERE : 1;
    bool ok = run_query(query.data, starts, &lines, cancel, err);
    bool seen[SMI_OTHER + 1] = {0};
    for (size_t i = 0; i < lines.count; i++)
        seen[smi_read_line(reader, lines.items[i], clock_unix())] = true;
    strlist_clear(&lines);
    strbuf_clear(&query);
    if (ok && seen[SMI_REFUSED_FIELD])
        return ask_gpus(reader, apart, cancel, err);
    if (ok && seen[SMI_LOST] && !seen[SMI_READING] && !apart)
        return ask_gpus(reader, true, cancel, err);
    return ok;
}

static struct nvml_gpu gpu_of_sample(const struct gpu_sample *sample)
{
    struct nvml_gpu gpu = {
        .lost = sample->lost,
        .failed = sample->failed,
        .mig = sample->mig,
        .shared_memory = sample->shared_memory,
        .util_pct = sample->util_pct,
        .mem_used_mib = sample->mem_used_mib,
        .mem_total_mib = sample->mem_total_mib,
        .power_w = sample->power_w,
        .power_limit_w = sample->power_limit_w,
        .temp_c = sample->temp_c,
        .sm_clock_mhz = sample->sm_clock_mhz,
        .sm_clock_max_mhz = sample->sm_clock_max_mhz,
        .ecc_errors = sample->ecc_errors,
        .clock_events = sample->throttle,
    };
    snprintf(gpu.uuid, sizeof gpu.uuid, "%s", sample->uuid);
    snprintf(gpu.name, sizeof gpu.name, "%s", sample->model);
    return gpu;
}

static void add_processes(struct nvml_gpu *gpu, const struct strlist *rows)
{
    for (size_t i = 0; i < rows->count && gpu->process_count < NVML_MAX_PROCESSES; i++) {
        struct smi_process row;
        if (!smi_parse_process(rows->items[i], gpu->uuid, &row))
            continue;
        struct nvml_process *process = &gpu->processes[gpu->process_count++];
        process->pid = (unsigned)strtoul(row.pid, NULL, 10);
        process->memory_mib = row.memory_mib;
        snprintf(process->name, sizeof process->name, "%s", path_name(row.name));
    }
}

static struct nvml_report *make_report(struct smi_reader *reader, const struct strlist *processes, struct error *err)
{
    struct gpu_samples samples = {0};
    smi_samples(reader, "", &samples);
    if (!samples.count && !text_starts(reader->message, "No devices were found")) {
        error_set(err, ERR_SYSTEM, "nvidia-smi failed: %s", text_or(reader->message, "it printed nothing"));
        return NULL;
    }
    struct nvml_report *report = xcalloc(1, sizeof *report + samples.count * sizeof *report->gpus);
    report->count = samples.count;
    for (size_t i = 0; i < samples.count; i++) {
        report->gpus[i] = gpu_of_sample(&samples.items[i]);
        add_processes(&report->gpus[i], processes);
        const char *driver = reader->gpus[samples.items[i].index].driver;
        if (*driver)
            snprintf(report->driver_version, sizeof report->driver_version, "%s", driver);
    }
    gpu_samples_clear(&samples);
    return report;
}

/* A lost GPU would fail the query for all, and make its busy neighbours look free. */
static bool ask_processes(const struct smi_reader *reader, struct strlist *rows, const struct cancel *cancel,
                          struct error *err)
{
    bool some_lost = reader->unplaced_count > 0;
    for (size_t i = 0; i < COUNT(reader->gpus); i++)
        some_lost |= reader->gpus[i].sample.lost;
    struct strbuf query = {0};
    char *words = text_shell_line(smi_process_query);
    for (size_t i = 0; some_lost && i < COUNT(reader->gpus); i++)
        if (reader->gpus[i].seen && !reader->gpus[i].sample.lost)
            strbuf_printf(&query, "%s -i %zu\n", words, i);
    const char *script = some_lost ? strbuf_text(&query) : words;
    int starts = some_lost ? SMI_MOST_GPUS_HERE : 1;
    bool ok = run_query(script, starts, rows, cancel, err);
    free(words);
    strbuf_clear(&query);
    return ok;
}

struct nvml_report *smi_report_read(const struct cancel *cancel, struct error *err)
{
    struct smi_reader *reader = xcalloc(1, sizeof *reader);
    struct strlist processes = {0};
    bool ok = ask_gpus(reader, false, cancel, err);
    if (ok)
        ok = ask_processes(reader, &processes, cancel, err);
    struct nvml_report *report = ok ? make_report(reader, &processes, err) : NULL;
    strlist_clear(&processes);
    free(reader);
    return report;
}
