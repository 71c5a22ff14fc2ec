# Makes the sample config fit an installed weir and its systemd unit.
s|= build/handlers/|= @PREFIX@/lib/weir/|
s|^\[handler\]|[admin]\nsocket = /run/weir/admin.sock\n\n&|
