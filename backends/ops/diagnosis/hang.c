/* Each rule gives a verdict or a remark, and is then true, or leaves the matter to the next. The surest come first. */
#include "backends/base/clock.h"
#include "backends/ops/diagnosis/inquest.h"

#include <stdlib.h>
#include <string.h>

enum {
    LONG_STEP_SECONDS = 120, /* no healthy job stays in one place for longer */
    LONG_CHORE_SECONDS = 600,
    LATE_PERCENT = 65, /* of their time that the others must spend waiting, beyond what a late rank does */
    FEWEST_SAMPLES = 4,
};

static const struct record *record_of(const struct inquest *inquest, const struct conduct *conduct)
{
    return &inquest->seen->records[conduct - inquest->all].last;
}

/* Only in these must every rank take part before any can finish. */
static bool needs_all(const char *operation)
{
    return strstr(operation, "all") || strstr(operation, "reduce_scatter");
}

static bool rule_stopped(const struct inquest *inquest, struct party *suspects)
{
    for (size_t i = 0; i < inquest->count; i++)
        if (inquest->all[i].stopped)
            party_add(suspects, &inquest->all[i]);
    if (!suspects->count)
        return false;
    char *doing = party_doing(suspects);
    inquest_blame(inquest, RANK_STOPPED, suspects, "%s stopped by a signal or a debugger; %s",
                  suspects->count > 1 ? "are" : "is", doing);
    free(doing);
    return true;
}

static bool rule_missing(const struct inquest *inquest, struct party *suspects)
{
    (void)suspects;
    return !inquest->hang->progresses && inquest_find_missing(inquest);
}

/* The rank that waits in the most samples; NULL if none ever does. */
static const struct conduct *longest_waiter(const struct inquest *inquest)
{
    const struct conduct *longest = NULL;
    for (const struct conduct *each = inquest->all; each < inquest->all + inquest->count; each++)
        if (each->waits > (longest ? longest->waits : 0))
            longest = each;
    return longest;
}

/* Why it may be right that the others wait for this rank; or NULL. */
static const char *excuse_of(const struct inquest *inquest, const struct conduct *suspect)
{
    const struct conduct *waiter = longest_waiter(inquest);
    const struct chore *chore = suspect->stack ? stack_chore(suspect->stack, waiter ? waiter->stack : NULL) : NULL;
    const char *collective = waiter ? stack_collective(waiter->stack) : NULL;
    /* An idle server's other ranks wait to be handed work, not for the sum of it. */
    if (chore && chore->endless && !(collective && needs_all(collective)))
        return chore->words;
    if (chore && !chore->endless && inquest->waited < LONG_CHORE_SECONDS)
        return chore->words;
    if (waiter && stack_gives_way(waiter->stack) && inquest->waited < LONG_CHORE_SECONDS)
        return "going first";
    if (suspect->transfers && inquest->waited < LONG_CHORE_SECONDS)
        return "reading or writing";
    /* CUDA waits by spinning, so among ranks that all spin this one may only be waiting on another line. */
    const struct watched_node *node = &inquest->seen->nodes[suspect->process->node];
    bool spins = suspect->pursuit == AT_UNKNOWN && suspect->busy && waiter && waiter->busy;
    bool may_compute = (node->gpus_work || !node->gpus_read) && !node->fault;
    return spins && may_compute && (inquest->moves || inquest->waited < LONG_STEP_SECONDS) ? "computing" : NULL;
}

static bool is_excused(const struct inquest *inquest, const struct party *suspects)
{
    const char *excuse = excuse_of(inquest, suspects->items[0]);
    if (!excuse)
        return false;
    char *name = party_name(inquest->seen, suspects), *doing = party_doing(suspects);
    SET_TEXT(inquest->hang->remark, "The others wait while %s %s %s, which may take a while; %s.", name,
             suspects->count > 1 ? "are" : "is", excuse, doing);
    free(doing);
    free(name);
    return true;
}

/* The collective that others have entered and this rank has not; or NULL. */
static const struct membership *missed_by(const struct inquest *inquest, const struct record *record)
{
    const struct membership *first = NULL;
    for (size_t i = 0; i < inquest->count; i++) {
        const struct record *other = record_of(inquest, &inquest->all[i]);
        for (size_t g = 0; g < other->count; g++) {
            const struct membership *group = &other->groups[g];
            int64_t entered = group->pending ? record_entered(record, group) : UNKNOWN;
            if (entered != UNKNOWN && entered < group->pending && (!first || group->waited > first->waited))
                first = group;
        }
    }
    return first;
}

/* A rank that is behind because it waits elsewhere is only passing the wait on. */
static bool rule_never_entered(const struct inquest *inquest, struct party *suspects)
{
    if (inquest->hang->progresses || !inquest->pending)
        return false;
    for (size_t i = 0; i < inquest->count; i++) {
        const struct record *record = record_of(inquest, &inquest->all[i]);
        if (!record_pending(record) && !record->awaits_peer && missed_by(inquest, record))
            party_add(suspects, &inquest->all[i]);
    }
    if (!suspects->count)
        return false;
    if (is_excused(inquest, suspects))
        return true;
    const struct membership *missed = missed_by(inquest, record_of(inquest, suspects->items[0]));
    char *doing = party_doing(suspects);
    inquest_blame(inquest, RANK_STUCK, suspects, "never entered %s %lld; %s", missed->operation,
                  (long long)missed->pending, doing);
    free(doing);
    return true;
}

/* The collective that this rank has not seen end, though another has finished it and the next; or NULL. */
static const struct membership *outrun_in(const struct inquest *inquest, const struct record *record)
{
    for (size_t group = 0; group < record->count; group++) {
        const struct membership *own = &record->groups[group];
        for (size_t i = 0; own->pending && needs_all(own->operation) && i < inquest->count; i++) {
            const struct membership *other = record_group(record_of(inquest, &inquest->all[i]), own->group);
            if (other && (other->pending ? other->pending - 1 : other->entered) > own->pending)
                return own;
        }
    }
    return NULL;
}

/* After a CUDA error a rank goes on queueing work, but sees none of it end. */
static bool rule_never_finished(const struct inquest *inquest, struct party *suspects)
{
    for (size_t i = 0; inquest->pending && i < inquest->count; i++)
        if (outrun_in(inquest, record_of(inquest, &inquest->all[i])))
            party_add(suspects, &inquest->all[i]);
    if (!suspects->count || suspects->count == inquest->count)
        return false;
    const struct membership *own = outrun_in(inquest, record_of(inquest, suspects->items[0]));
    inquest_blame(inquest, RANK_STUCK, suspects, "never finished %s %lld, which the others did, as after a CUDA error",
                  own->operation, (long long)own->pending);
    return true;
}

static size_t count_agreeing(const struct inquest *inquest, const struct membership *own, size_t *differing)
{
    size_t agreeing = 0;
    for (size_t i = 0; i < inquest->count; i++) {
        const struct membership *other = record_group(record_of(inquest, &inquest->all[i]), own->group);
        if (!other || other->pending != own->pending)
            continue;
        agreeing += other->shape == own->shape;
        *differing += other->shape != own->shape;
    }
    return agreeing;
}

static bool rule_other_collective(const struct inquest *inquest, struct party *suspects)
{
    if (inquest->hang->progresses || !inquest->pending)
        return false;
    const struct membership *odd = NULL, *usual = NULL;
    for (size_t i = 0; i < inquest->count; i++) {
        const struct membership *own = record_group(record_of(inquest, &inquest->all[i]), inquest->pending->group);
        size_t differing = 0;
        if (!own || own->pending != inquest->pending->pending)
            continue;
        size_t agreeing = count_agreeing(inquest, own, &differing);
        if (agreeing > differing || (agreeing == differing && (!usual || usual->shape == own->shape))) {
            usual = own;
            continue;
        }
        party_add(suspects, &inquest->all[i]);
        odd = odd ? odd : own;
    }
    if (!odd)
        return false;
    const char *others = usual ? usual->operation : "something else";
    inquest_blame(inquest, RANK_MISMATCHED, suspects, "called %s as collective %lld, where the others called %s%s",
                  odd->operation, (long long)odd->pending, others,
                  text_equal(odd->operation, others) ? " with another size" : "");
    return true;
}

/* Of the ranks that hardly ever wait: those known to be elsewhere, else the rest if they are few. */
static void find_absentees(const struct inquest *inquest, struct party *suspects)
{
    for (int pass = 0; pass < 2 && !suspects->count; pass++) {
        for (const struct conduct *each = inquest->all; each < inquest->all + inquest->count; each++) {
            bool is_absent = each->stacks && 8 * each->waits <= each->stacks && !each->gone;
            if (is_absent && !record_pending(record_of(inquest, each)) && (pass || each->pursuit >= AT_DATA))
                party_add(suspects, each);
        }
        if (pass && 2 * suspects->count > inquest->with_stacks)
            suspects->count = 0;
    }
}

static bool rule_stuck(const struct inquest *inquest, struct party *suspects)
{
    if (inquest->moves || !inquest->waiters.count)
        return false;
    find_absentees(inquest, suspects);
    if (!suspects->count || 2 * inquest->waiters.count < inquest->with_stacks - suspects->count)
        return false;
    if (is_excused(inquest, suspects))
        return true;
    char *meeting = inquest_meeting(inquest), *doing = party_doing(suspects);
    inquest_blame(inquest, RANK_STUCK, suspects, "%s the others waiting in %s; %s",
                  suspects->count > 1 ? "keep" : "keeps", meeting, doing);
    free(doing);
    free(meeting);
    return true;
}

/* The stages of a pipeline wait for their peers unevenly by design. */
static bool is_held_up(const struct conduct *conduct)
{
    bool long_enough = conduct->stacks >= FEWEST_SAMPLES && 2 * conduct->waits > conduct->stacks;
    return long_enough && conduct->waits_repeatedly && conduct->pursuit != AT_PEER;
}

static bool rule_late(const struct inquest *inquest, struct party *suspects)
{
    int held_up = 0, waits = 0, stacks = 0;
    bool plainly = false;
    for (const struct conduct *each = inquest->all; each < inquest->all + inquest->count; each++) {
        if (4 * each->waits <= each->stacks)
            continue;
        held_up += is_held_up(each);
        waits += each->waits;
        stacks += each->stacks;
        plainly |= pursuit_is_wait(each->pursuit);
    }
    int percent = 100 * waits / MAX(stacks, 1);
    for (const struct conduct *each = inquest->all; each < inquest->all + inquest->count; each++) {
        bool waits_less =
            each->stacks >= FEWEST_SAMPLES && 100 * each->waits <= (percent - LATE_PERCENT) * each->stacks;
        if (waits_less && 4 * each->waits <= each->stacks && (plainly || each->pursuit >= AT_DATA))
            party_add(suspects, each);
    }
    int others = (int)(inquest->with_stacks - suspects->count);
    if (!inquest->moves || !suspects->count || held_up < (int)suspects->count || 3 * held_up < 2 * others)
        return false;
    if (is_excused(inquest, suspects))
        return true;
    char *doing = party_doing(suspects);
    inquest_blame(inquest, RANK_LATE, suspects, "%s late, so the others wait %d%% of the time; %s",
                  suspects->count > 1 ? "come" : "comes", percent, doing);
    free(doing);
    return true;
}

static bool all_stand_still(const struct inquest *inquest)
{
    for (size_t i = 0; i < inquest->count; i++)
        if (inquest->all[i].stack && !inquest->all[i].still)
            return false;
    return !inquest->moves && (inquest->with_stacks || inquest->pending);
}

static bool all_wait(const struct inquest *inquest)
{
    return all_stand_still(inquest) && inquest->waiters.count == inquest->with_stacks;
}

/* No rank computes, so the wait cannot end by itself. */
static bool is_deadlocked(const struct inquest *inquest)
{
    bool computes = false;
    for (const struct conduct *each = inquest->all; each < inquest->all + inquest->count; each++) {
        const struct watched_node *node = &inquest->seen->nodes[each->process->node];
        bool may_use_gpu = !node->gpus_read || node->gpus_work;
        computes |= !each->frozen || (may_use_gpu && (each->busy || each->pursuit != AT_COLLECTIVE));
    }
    return !computes || inquest->waited >= LONG_STEP_SECONDS;
}

static bool rule_faulty_node(const struct inquest *inquest, struct party *suspects)
{
    if (!all_wait(inquest) || !is_deadlocked(inquest))
        return false;
    for (size_t i = 0; i < inquest->count; i++)
        if (inquest->seen->nodes[inquest->all[i].process->node].fault)
            party_add(suspects, &inquest->all[i]);
    if (!suspects->count)
        return false;
    char *meeting = inquest_meeting(inquest);
    inquest_blame(inquest, ALL_STUCK, suspects, "and all others wait in %s", meeting);
    if (suspects->count > 1) {
        inquest->hang->finding.rank = UNKNOWN;
        inquest->hang->pid = 0;
    }
    free(meeting);
    return true;
}

/* All wait, but a few in a collective of their own: they took another branch, or ran out of data first. */
static bool rule_other_branch(const struct inquest *inquest, struct party *suspects)
{
    if (!all_wait(inquest) || !is_deadlocked(inquest))
        return false;
    const struct conduct *usual = NULL;
    for (size_t i = 0; i < inquest->waiters.count && !usual; i++) {
        size_t same = 0;
        for (size_t j = 0; j < inquest->waiters.count; j++)
            same += text_equal(inquest->waiters.items[i]->stack->key, inquest->waiters.items[j]->stack->key);
        if (2 * same > inquest->waiters.count)
            usual = inquest->waiters.items[i];
    }
    for (size_t i = 0; usual && i < inquest->waiters.count; i++)
        if (!text_equal(inquest->waiters.items[i]->stack->key, usual->stack->key))
            party_add(suspects, inquest->waiters.items[i]);
    if (!suspects->count)
        return false;
    char *odd_place = stack_place(suspects->items[0]->stack), *usual_place = stack_place(usual->stack);
    bool in_collective = suspects->items[0]->pursuit == AT_COLLECTIVE;
    inquest_blame(inquest, in_collective ? RANK_MISMATCHED : RANK_STUCK, suspects, "%s in %s, but the others in %s",
                  suspects->count > 1 ? "wait" : "waits", odd_place, usual_place);
    free(usual_place);
    free(odd_place);
    return true;
}

static bool rule_all_stuck(const struct inquest *inquest, struct party *suspects)
{
    (void)suspects;
    if (!all_stand_still(inquest))
        return false;
    const struct conduct *first = inquest->all;
    bool same_place = true;
    for (size_t i = 0; i < inquest->count; i++)
        same_place &=
            first->stack && inquest->all[i].stack && text_equal(inquest->all[i].stack->key, first->stack->key);
    char *place = same_place && !inquest->pending ? stack_place(first->stack) : inquest_meeting(inquest);
    struct short_text time = duration_text(inquest->waited);
    char *sentence = same_place || inquest->pending ? text_format("no rank has left %s for %s", place, time.text)
                                                    : text_format("no rank has moved for %s", time.text);
    bool woke = !first->frozen && !inquest->pending && first->pursuit != AT_DATA;
    if (inquest->waited < LONG_STEP_SECONDS || woke || excuse_of(inquest, first)) {
        SET_TEXT(inquest->hang->remark, "Nobody is seen to hold the others up, but %s. That may be normal.", sentence);
    } else {
        inquest_conclude(inquest, ALL_STUCK, UNKNOWN, UNKNOWN, sentence);
        if (same_place && first->pursuit == AT_DATA)
            inquest->hang->finding.category = CATEGORY_DATA;
    }
    free(sentence);
    free(place);
    return true;
}

static void sum_up(struct inquest *inquest)
{
    const struct observation *seen = inquest->seen;
    size_t moving = 0;
    inquest->waited = seen->seconds;
    inquest->hang->progresses = seen->log_advanced;
    for (size_t i = 0; i < inquest->count; i++) {
        const struct conduct *each = &inquest->all[i];
        const struct membership *pending = record_pending(&seen->records[i].last);
        inquest->with_stacks += each->stacks > 0;
        moving += each->stacks && (!each->still || (each->pulses && each->waits));
        inquest->hang->progresses |= records_advanced(&seen->records[i]);
        if (conduct_always_waits(each))
            party_add(&inquest->waiters, each);
        if (pending && (!inquest->pending || pending->waited > inquest->pending->waited))
            inquest->pending = pending;
    }
    /* Two dumps that were slow to come may be only a moment apart. */
    int64_t waited = inquest->pending ? inquest->pending->waited : UNKNOWN;
    if (inquest->hang->progresses || (waited != UNKNOWN && 2 * waited < seen->seconds))
        inquest->pending = NULL;
    if (inquest->pending)
        inquest->waited = MAX(inquest->waited, inquest->pending->waited);
    inquest->moves = inquest->hang->progresses || 2 * moving > inquest->with_stacks;
}

void hang_judge(const struct observation *seen, struct hang *hang)
{
    static bool (*const rules[])(const struct inquest *, struct party *) = {
        rule_stopped, rule_missing, rule_never_entered, rule_never_finished, rule_other_collective,
        rule_stuck,   rule_late,    rule_faulty_node,   rule_other_branch,   rule_all_stuck,
    };
    struct inquest inquest = {seen, hang, conduct_of(seen->ranks, seen->seconds), seen->ranks->count};
    sum_up(&inquest);
    /* The ranks of separate launches do not wait for each other, so only the first rule holds for them. */
    size_t rule_count = seen->ranks->several_launches ? 1 : COUNT(rules);
    bool decided = !inquest.count;
    for (size_t i = 0; i < rule_count && !decided; i++) {
        struct party suspects = {0};
        decided = rules[i](&inquest, &suspects);
        free(suspects.items);
    }
    if (!decided && inquest.moves && !seen->ranks->several_launches && inquest.with_stacks > 1)
        SET_TEXT(hang->remark, "Its ranks move, and none holds the others up.");
    free(inquest.waiters.items);
    free(inquest.all);
}
