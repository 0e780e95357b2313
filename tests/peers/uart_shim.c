// Preloaded into the agent: gives a pty the RS-485 mode and the RTS of a UART, and logs their use.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/serial.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#define REAL(name) static __typeof__(name) *real; if (!real) real = dlsym(RTLD_NEXT, #name)

static int log_file;

__attribute__((constructor)) static void open_log(void) {
    log_file = open(getenv("UART_LOG"), O_WRONLY | O_CREAT | O_APPEND, 0600);
}

int ioctl(int file, unsigned long request, ...) {
    REAL(ioctl);
    va_list rest;
    va_start(rest, request);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    struct serial_rs485 *mode = argument;
    if (request == TIOCGRS485) {
        *mode = (struct serial_rs485){.flags = SER_RS485_RTS_AFTER_SEND, .delay_rts_after_send = 7};
    } else if (request == TIOCSRS485) {
        dprintf(log_file, "mode%s%s%s delay %u\n", mode->flags & SER_RS485_ENABLED ? " enabled" : "",
                mode->flags & SER_RS485_RTS_ON_SEND ? " on-send" : "",
                mode->flags & SER_RS485_RTS_AFTER_SEND ? " after-send" : "", mode->delay_rts_after_send);
    } else if ((request == TIOCMBIS || request == TIOCMBIC) && *(int *)argument == TIOCM_RTS) {
        dprintf(log_file, request == TIOCMBIS ? "raise\n" : "lower\n");
    } else {
        return real(file, request, argument);
    }
    return 0;
}

ssize_t write(int file, const void *bytes, size_t length) {
    REAL(write);
    if (isatty(file)) dprintf(log_file, "write\n");
    return real(file, bytes, length);
}

int tcdrain(int file) {
    REAL(tcdrain);
    dprintf(log_file, "drain\n");
    return real(file);
}
