#ifndef WEIR_CLI_VERSIONS_H
#define WEIR_CLI_VERSIONS_H

/* For `weir --version`: weir's own, then one line for each library. */
void print_versions(void);

#endif
