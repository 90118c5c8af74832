#include "backends/backend.h"
#include "backends/model/command_marks.h"
#include "backends/model/kept_run.h"
#include "backends/ops/sessions/run_cause.h"
#include "tests/unit/checks.h"

#include <stdlib.h>

#define MARK COMMAND_MARK "0123abcd"

/* Each text starts with its rank's digit. */
static cJSON *lines_of(const char *const *texts)
{
    cJSON *lines = cJSON_CreateArray();
    for (; *texts; texts++) {
        cJSON *line = json_push_object(lines);
        json_set_count(line, "node", **texts - '0');
        json_set_text(line, "text", *texts + 1);
    }
    return lines;
}

static struct command_marks marks_of(const char *const *texts)
{
    cJSON *lines = lines_of(texts);
    struct command_marks marks = command_marks_read(lines, "0123abcd", 2);
    cJSON_Delete(lines);
    return marks;
}

TEST(success_takes_every_rank)
{
    const char *first = "0 97%|###| " MARK " exited with status 0 (10 to 20.5)";
    assert_false(marks_of(WORDS(first, "1" MARK " started")).succeeded);
    assert_false(marks_of(WORDS(first, "1" COMMAND_MARK "ffffffff exited with status 0 (1 to 2)")).succeeded);
    assert_false(marks_of(WORDS(first, "1" MARK " stopped with status 0 (10 to 30)")).succeeded);
    struct command_marks marks = marks_of(WORDS(first, "1" MARK " exited with status 0 (11 to 30.%N)"));
    assert_true(marks.succeeded);
    assert_int_equal(marks.started_at, 10);
    assert_int_equal(marks.ended_at, 30);
}

TEST(the_first_rank_to_fail_by_itself_is_blamed)
{
    const char *follower = "0" MARK " exited with status 1 (10 to 20.7)";
    struct command_marks marks = marks_of(WORDS(follower, "1" MARK " exited with status 3 (10 to 20.2)"));
    assert_int_equal(marks.failed_rank, 1);
    assert_int_equal(marks.exit_code, 3);
    assert_int_equal(marks_of(WORDS(follower, "1" MARK " stopped with status 143 (10 to 20.2)")).failed_rank, -1);
    assert_int_equal(marks_of(WORDS(follower, "0" MARK " started")).failed_rank, -1);
}

TEST(one_holder_has_the_last_word)
{
    const char *failure = "0" MARK " exited with status 1 (10 to 20)";
    struct command_marks marks = marks_of(WORDS(failure));
    assert_true(command_marks_are_final(&marks, false));
    assert_false(command_marks_are_final(&marks, true));
    marks = marks_of(WORDS(failure, "0" MARK " is over with status 3 on node 1"));
    assert_true(command_marks_are_final(&marks, true));
    assert_int_equal(marks.failed_rank, 1);
    assert_int_equal(marks.exit_code, 3);
}

TEST(a_rank_whose_log_is_gone_keeps_its_earlier_lines)
{
    cJSON *earlier = lines_of(WORDS("0old", "1lost")), *fresh = lines_of(WORDS("0new"));
    cJSON *merged = kept_run_merge(earlier, fresh), *expected = lines_of(WORDS("1lost", "0new"));
    assert_true(cJSON_Compare(merged, expected, true));
    cJSON_Delete(expected);
    cJSON_Delete(merged);
    cJSON_Delete(fresh);
    cJSON_Delete(earlier);
}

/* As Slurm 22.05 wrote them on a busy machine; the lines of srun itself count as rank 0's. */
TEST(srun_may_tell_of_an_exit_before_the_rank_does)
{
    cJSON *lines = lines_of(WORDS(
        "0" MARK " started", "0a b is wrong", "0srun: error: b300-01: task 0: Exited with exit code 4",
        "0srun: launch/slurm: _step_signal: Terminating StepId=50.5", "0" MARK " exited with status 4 (10 to 20.4)"));
    const struct command_api *commands = driver_named("slurm")->session_extras.commands;
    char *cause = run_cause(NULL, commands, &(struct session_run){.id = "0123abcd", .exit_code = 4}, lines, NULL);
    assert_string_equal(cause, "a b is wrong");
    free(cause);
    cJSON_Delete(lines);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(success_takes_every_rank),
        cmocka_unit_test(the_first_rank_to_fail_by_itself_is_blamed),
        cmocka_unit_test(one_holder_has_the_last_word),
        cmocka_unit_test(srun_may_tell_of_an_exit_before_the_rank_does),
        cmocka_unit_test(a_rank_whose_log_is_gone_keeps_its_earlier_lines),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
