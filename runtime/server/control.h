/* The admin socket's commands that steer an instance. */
#ifndef WEIR_SERVER_CONTROL_H
#define WEIR_SERVER_CONTROL_H

struct server;

void control_register(struct server *server);

#endif
