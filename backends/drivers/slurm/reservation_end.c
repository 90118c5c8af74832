#include "backends/drivers/slurm/reservation_end.h"

#include "backends/drivers/slurm/policy.h"

#include <stdlib.h>

enum { RECENT_MS = 60000 };

void slurm_cut_jobs(const cJSON *policy, struct snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->job_count; i++) {
        struct job *job = &snapshot->jobs[i];
        if (job->state == JOB_RUNNING && *job->reservation)
            job->expires_at = clock_earlier(job->expires_at, slurm_reservation_end(policy, job->reservation));
    }
}

static int64_t ask_end(struct backend *backend, const char *reservation, int64_t max_age_ms,
                       const struct cancel *cancel)
{
    if (text_empty(reservation))
        return 0;
    cJSON *policy = slurm_ask_policy(backend, max_age_ms, cancel, NULL);
    int64_t end = slurm_reservation_end(policy, reservation);
    cJSON_Delete(policy);
    return end;
}

void slurm_cut_status(struct backend *backend, const char *const *job, struct job_status *status,
                      const struct cancel *cancel)
{
    if (status->phase == PHASE_RUNNING || status->phase == PHASE_STARTING)
        status->expires_at =
            clock_earlier(status->expires_at, ask_end(backend, job[SQ_RESERVATION], RECENT_MS, cancel));
}

bool slurm_check_reservation_lasts(struct backend *backend, const char *job_id, int64_t expires_at,
                                   const struct cancel *cancel, struct error *err)
{
    const char *job[SQ_FIELDS];
    struct slurm_answer answer = {0};
    bool ok = slurm_ask(backend, &slurm_queue_layout, WORDS("--all", "--jobs", job_id), &answer, cancel, err);
    int64_t end = ok && slurm_next_record(&answer.records, job) ? ask_end(backend, job[SQ_RESERVATION], 0, cancel) : 0;
    if (end && end < expires_at)
        ok = error_set(err, ERR_FORBIDDEN,
                       "its reservation %s ends at %s, and Slurm ends the job with it; ask an operator for a longer "
                       "reservation",
                       job[SQ_RESERVATION], clock_text(end).text);
    slurm_answer_clear(&answer);
    return ok;
}
