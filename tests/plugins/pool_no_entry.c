/* A shared object that is not a plugin. */
const int pool_no_entry = 1;
