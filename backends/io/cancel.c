#include "backends/io/cancel.h"

#include "backends/io/clock.h"
#include "backends/io/files.h"
#include "backends/io/memory.h"

#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

struct cancel {
    atomic_bool fired;
    int pipe[2];
};

struct cancel *cancel_new(void)
{
    struct cancel *cancel = xcalloc(1, sizeof *cancel);
    /* Out of descriptors, it still works through the flag, which every wait checks each second. */
    if (fd_pipe(cancel->pipe, NULL))
        fd_set_nonblocking(cancel->pipe[0]);
    return cancel;
}

void cancel_free(struct cancel *cancel)
{
    if (!cancel)
        return;
    close(cancel->pipe[0]);
    close(cancel->pipe[1]);
    free(cancel);
}

void cancel_fire(struct cancel *cancel)
{
    int saved = errno;
    if (cancel && !atomic_exchange(&cancel->fired, true))
        fd_write_all(cancel->pipe[1], "", 1);
    errno = saved;
}

void cancel_reset(struct cancel *cancel)
{
    if (!cancel->fired)
        return;
    /* The byte follows the flag. If it came after this, every wait would spin. */
    char byte;
    while (read(cancel->pipe[0], &byte, 1) < 0 && errno == EAGAIN)
        poll(&(struct pollfd){.fd = cancel->pipe[0], .events = POLLIN}, 1, -1);
    cancel->fired = false;
}

bool cancel_fired(const struct cancel *cancel)
{
    return cancel && cancel->fired;
}

int cancel_fd(const struct cancel *cancel)
{
    return cancel ? cancel->pipe[0] : -1;
}

bool cancel_sleep(const struct cancel *cancel, int64_t ms, struct error *err)
{
    int64_t end = clock_monotonic_ms() + ms;
    for (int64_t left = ms; left > 0 && !cancel_fired(cancel); left = end - clock_monotonic_ms())
        poll(&(struct pollfd){.fd = cancel_fd(cancel), .events = POLLIN}, 1, (int)MIN(left, 1000));
    return !cancel_fired(cancel) || error_set(err, ERR_CANCELLED, "interrupted");
}
