#include "backends/ops/diagnosis/pursuit.h"

#include "backends/base/memory.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

enum { ANY_DEPTH = INT16_MAX, LONGEST_NAME = 200 };

/* Shell patterns in lower case, with spaces between. A frame fits if its function or its file does. */
struct names {
    const char *functions, *files;
};

/* The innermost frame that fits decides, and for one frame the first row. */
static const struct {
    enum pursuit pursuit;
    int depth; /* how many Python frames may lie within it */
    struct names names;
} pursuits[] = {
    {AT_RENDEZVOUS,
     3,
     {"init_process_group _new_process_group_helper *rendezvous_handler _create_c10d_store _store_based_barrier",
      "*jax/_src/distributed.py *jax/_src/xla_bridge.py"}},
    {AT_BLOCKED, 1, {"destroy_process_group _shutdown_backend", ""}},
    {AT_PEER, 0, {"isend irecv batch_isend_irecv recv_forward* recv_backward* _communicate_shapes", "*p2p*.py"}},
    {AT_COLLECTIVE,
     2,
     {"*all_reduce* *allreduce* *all_gather* *allgather* *reduce_scatter* *all_to_all* *alltoall* *barrier* psum "
      "broadcast broadcast_object* broadcast_one_to_all *broadcast_coalesced _sync_module_states "
      "_sync_params_and_buffers _verify_param_shape* sync_global_devices wait_tensor wait_for_everyone",
      "*/distributed_c10d.py distributed_c10d.py *multihost_utils.py *_functional_collectives.py"}},
    {AT_DEVICE,
     0,
     {"synchronize cu*synchronize *block_until_ready _engine_run_backward",
      "*autograd/__init__.py *nn/parallel/distributed.py *jax/_src/array.py *jax/_src/pjit.py *jax/_src/pmap.py "
      "*jax/_src/dispatch.py */pxla.py"}},
    {AT_DATA,
     ANY_DEPTH,
     {"load_batch* get_batch* next_batch* fetch_batch* read_batch* load_data* _next_data _try_get_data",
      "*utils/data/* *dataloader*.py *data_loader*.py *dataset*.py datasets/* webdataset/* grain/* */data/loader.py"}},
};

static const struct names blocking = {
    "sleep", "threading.py queue.py socket.py ssl.py selectors.py subprocess.py shutil.py pathlib*.py bdb.py pdb.py "
             "multiprocess*/* concurrent/futures/* logging/* http/client.py urllib3/* fsspec/* filelock/*"};

static const struct {
    struct chore chore;
    struct names names;
} chores[] = {
    {{"waiting for requests", true}, {"run_forever serve_forever *busy_loop event_loop* recv_requests", ""}},
    {{"saving or loading a checkpoint"},
     {"save* _save* *_save *save_* *checkpoint* *ckpt* *state_dict* from_pretrained push_to_hub upload*",
      "*/serialization.py *distributed/checkpoint/* orbax/* safetensors/*"}},
    {{"evaluating"}, {"eval* *_eval *_eval_* *evaluat* validat* *_validat* run_val* generate predict*", ""}},
    {{"compiling"}, {"*compile* *autotun*", "*/_inductor/* */_dynamo/convert_frame.py triton/* */cpp_extension.py"}},
    {{"preparing its data"},
     {"*download* *tokeniz* preprocess* prepare_data* load_dataset build_*dataset* iflatmap_unordered _map_single",
      ""}},
    {{"importing"}, {"_find_and_load", ""}},
};

/* Their names say "checkpoint", "compile" or "eval", but they are on the path of every step. */
static const struct names no_chore = {"", "*torch/utils/checkpoint.py *activation_checkpoint* *checkpoint_wrapper.py "
                                          "*/eval_frame.py */_inductor/output_code.py */_inductor/utils.py"};

static const struct names libraries = {
    "", "torch/* jax/* jaxlib/* numpy/* *-packages/* */lib/python3* <* contextlib.py functools.py runpy.py tqdm/*"};

static bool fits(const char *patterns, const char *text)
{
    char lower[LONGEST_NAME], pattern[LONGEST_NAME];
    size_t length = strlen(text), kept = MIN(length, sizeof lower - 1);
    for (size_t i = 0; i <= kept; i++)
        lower[i] = (char)tolower((unsigned char)text[length - kept + i]);
    while (*patterns) {
        size_t size = strcspn(patterns, " ");
        memcpy(pattern, patterns, size);
        pattern[size] = '\0';
        if (fnmatch(pattern, lower, 0) == 0)
            return true;
        patterns += size + strspn(patterns + size, " ");
    }
    return false;
}

static bool frame_fits(const struct frame *frame, const struct names *names)
{
    return fits(names->functions, frame->function) || fits(names->files, frame->file);
}

static bool is_python(const struct frame *frame)
{
    return text_ends(frame->file, ".py") || *frame->file == '<';
}

static const struct frame *deciding_frame(const struct stack *stack, enum pursuit *pursuit)
{
    int depth = 0;
    for (size_t at = 0; at < stack->count; at++) {
        const struct frame *frame = &stack->frames[at];
        for (size_t i = 0; i < COUNT(pursuits); i++) {
            *pursuit = pursuits[i].pursuit;
            if (depth <= pursuits[i].depth && frame_fits(frame, &pursuits[i].names))
                return frame;
        }
        depth += is_python(frame);
    }
    *pursuit = AT_UNKNOWN;
    return NULL;
}

static const struct frame *innermost_python(const struct stack *stack)
{
    for (size_t i = 0; i < stack->count; i++)
        if (is_python(&stack->frames[i]))
            return &stack->frames[i];
    return stack->frames;
}

enum pursuit stack_pursuit(const struct stack *stack)
{
    if (!stack->count)
        return AT_UNKNOWN;
    enum pursuit pursuit;
    const struct frame *frame = deciding_frame(stack, &pursuit);
    if (!frame)
        return frame_fits(innermost_python(stack), &blocking) ? AT_BLOCKED : AT_UNKNOWN;
    return pursuit == AT_COLLECTIVE && fits("send* recv*", frame->function) ? AT_PEER : pursuit;
}

bool pursuit_is_wait(enum pursuit pursuit)
{
    return pursuit >= AT_RENDEZVOUS && pursuit <= AT_DEVICE;
}

const char *stack_collective(const struct stack *stack)
{
    enum pursuit pursuit = AT_UNKNOWN;
    const struct frame *frame = stack->count ? deciding_frame(stack, &pursuit) : NULL;
    if (pursuit == AT_RENDEZVOUS)
        return "the rendezvous";
    return pursuit == AT_COLLECTIVE ? frame->function : NULL;
}

static bool has_function(const struct stack *stack, const struct frame *frame)
{
    for (size_t i = 0; stack && i < stack->count; i++)
        if (text_equal(stack->frames[i].function, frame->function) && text_equal(stack->frames[i].file, frame->file))
            return true;
    return false;
}

const struct chore *stack_chore(const struct stack *stack, const struct stack *others)
{
    for (size_t at = stack->count; at-- > 0;) {
        const struct frame *frame = &stack->frames[at];
        if (frame_fits(frame, &no_chore))
            continue;
        for (size_t i = 0; i < COUNT(chores); i++)
            if (frame_fits(frame, &chores[i].names) && (chores[i].chore.endless || !has_function(others, frame)))
                return &chores[i].chore;
    }
    return NULL;
}

bool stack_gives_way(const struct stack *stack)
{
    for (size_t i = 0; i < stack->count; i++)
        if (fits("*main_process_first *zero_first* _goes_first", stack->frames[i].function))
            return true;
    return false;
}

static void add_frame(struct strbuf *text, const struct frame *frame)
{
    strbuf_printf(text, "%.80s%s%.120s", frame->function, *frame->file ? ", " : "", frame->file);
    if (frame->line)
        strbuf_printf(text, ":%d", frame->line);
}

char *stack_place(const struct stack *stack)
{
    if (!stack->count)
        return xstrdup("an unknown place");
    const struct frame *innermost = innermost_python(stack), *own = innermost, *end = stack->frames + stack->count;
    while (own < end && (!is_python(own) || frame_fits(own, &libraries) || frame_fits(own, &blocking)))
        own++;
    /* The data loader says more than the select() that it waits in. */
    enum pursuit pursuit;
    const struct frame *telling = deciding_frame(stack, &pursuit);
    if (pursuit == AT_DATA && telling < own)
        innermost = telling;
    struct strbuf text = {0};
    add_frame(&text, own < end ? own : innermost);
    if (own < end && own != innermost) {
        strbuf_puts(&text, " (within ");
        add_frame(&text, innermost);
        strbuf_puts(&text, ")");
    }
    return strbuf_take(&text);
}
