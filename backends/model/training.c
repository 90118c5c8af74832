#include "backends/model/training.h"

#include <stdlib.h>

void training_job_clear(struct training_job *job)
{
    free(job->id);
    free(job->run_id);
    free(job->state_name);
    free(job->checkpoint_path);
    *job = (struct training_job){0};
}

bool training_job_is_active(const struct training_job *job)
{
    return job->state == TRAINING_STARTING || job->state == TRAINING_RUNNING || job->state == TRAINING_OTHER;
}

const char *training_verb_name(enum training_verb verb)
{
    static const char *const names[] = {"start", "pause", "resume", "stop", "scale"};
    return names[verb];
}

void training_jobs_clear(struct training_jobs *jobs)
{
    for (size_t i = 0; i < jobs->count; i++)
        training_job_clear(&jobs->items[i]);
    free(jobs->items);
    strlist_clear(&jobs->problems);
    *jobs = (struct training_jobs){0};
}
