/* Modbus TCP on a loopback PORT. Each connection is a meter with circuits of ten registers, in the
   order of QUANTITIES in meters.py. A register moves each time that it is read. */
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

enum { REGISTERS = 1000, REQUEST = 12, MOST_READ = 125 };

/* A quantity wanders between its bounds by up to `step` a read. A counter only rises. */
static const struct { int low, high, step, is_counter; } QUANTITIES[] = {
    {2200, 2400, 5, 0},  {100, 6000, 30, 0}, {200, 14000, 70, 0}, {50, 5000, 30, 0},
    {200, 15000, 70, 0}, {800, 1000, 3, 0},  {4990, 5010, 2, 0},  {200, 600, 1, 0},
    {0, 65535, 3, 1},    {0, 65535, 1, 1},
};

struct meter { int socket, held, values[REGISTERS]; unsigned char request[REQUEST]; };

static int next_value(struct meter *meter, int offset) {
    __auto_type it = QUANTITIES[offset % 10];
    int value = meter->values[offset];
    if (it.is_counter) return meter->values[offset] = (value + rand() % (it.step + 1)) % 65536;
    value += rand() % (2 * it.step + 1) - it.step;
    return meter->values[offset] = value < it.low ? it.low : value > it.high ? it.high : value;
}

static int serve(struct meter *meter) {
    unsigned char *request = meter->request, reply[9 + 2 * MOST_READ] = {0};
    ssize_t got = read(meter->socket, request + meter->held, REQUEST - meter->held);
    if (got <= 0) return 0;
    if ((meter->held += got) < REQUEST) return 1;
    meter->held = 0;
    int first = request[8] << 8 | request[9], count = request[10] << 8 | request[11];
    if (request[7] != 3 || count > MOST_READ || first + count > REGISTERS) return 0;
    reply[0] = request[0], reply[1] = request[1], reply[5] = 3 + 2 * count;
    reply[6] = request[6], reply[7] = 3, reply[8] = 2 * count;
    for (int at = 0; at < count; at++) {
        int value = next_value(meter, first + at);
        reply[9 + 2 * at] = value >> 8, reply[10 + 2 * at] = value;
    }
    return send(meter->socket, reply, 9 + 2 * count, MSG_NOSIGNAL) > 0;
}

static void admit(int listener, int events) {
    struct meter *meter = calloc(1, sizeof *meter);
    meter->socket = accept(listener, NULL, NULL);
    setsockopt(meter->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    for (int offset = 0; offset < REGISTERS; offset++) {
        __auto_type it = QUANTITIES[offset % 10];
        meter->values[offset] = it.low + rand() % (it.high - it.low);
    }
    epoll_ctl(events, EPOLL_CTL_ADD, meter->socket, &(struct epoll_event){EPOLLIN, {meter}});
}

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    struct sockaddr_in address = {AF_INET, htons(atoi(argv[1])), {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0), events = epoll_create1(0);
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(listener, (void *)&address, sizeof address) || listen(listener, 4096)) return 1;
    epoll_ctl(events, EPOLL_CTL_ADD, listener, &(struct epoll_event){EPOLLIN, {NULL}});
    for (struct epoll_event ready[64];;)
        for (int count = epoll_wait(events, ready, 64, -1), at = 0; at < count; at++) {
            struct meter *meter = ready[at].data.ptr;
            if (!meter) admit(listener, events);
            else if (!serve(meter)) close(meter->socket), free(meter);
        }
}
