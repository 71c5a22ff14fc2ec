/* cgo cannot call functions with variable arguments, such as weir_error and weir_log. */
#include <weir.h>

void shim_error(weir_call *call, const char *text, size_t size);
void shim_log(weir_call *call, const char *text, size_t size);
