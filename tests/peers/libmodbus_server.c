/* Unit 1 on libmodbus: `tcp PORT` or `serial PATH`. Standard input is as for pymodbus_server.py. */
#include <errno.h>
#include <modbus/modbus.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    modbus_mapping_t *map = modbus_mapping_new(65536, 65536, 65536, 65536);
    for (int table, offset, value; scanf("%d %d %d", &table, &offset, &value) == 3;) {
        if (table < 2) (table == 0 ? map->tab_bits : map->tab_input_bits)[offset] = value;
        else (table == 2 ? map->tab_registers : map->tab_input_registers)[offset] = value;
    }
    int tcp = strcmp(argv[1], "tcp") == 0;
    modbus_t *bus = tcp ? modbus_new_tcp("127.0.0.1", atoi(argv[2]))
                        : modbus_new_rtu(argv[2], 9600, 'N', 8, 1);
    modbus_set_slave(bus, 1);
    int listener = tcp ? modbus_tcp_listen(bus, 4) : modbus_connect(bus);
    if (listener < 0) return 1;
    puts("ready");
    fflush(stdout);
    while (!tcp || modbus_tcp_accept(bus, &listener) >= 0) {
        uint8_t request[MODBUS_MAX_ADU_LENGTH];
        for (int length; (length = modbus_receive(bus, request)) >= 0;)
            if (length > 0) modbus_reply(bus, request, length, map);
        if (!tcp) break;
        modbus_close(bus);
    }
    return 1;
}
