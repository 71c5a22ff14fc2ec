/* What comes with the weir binary: beside it, or inside it. */
#ifndef WEIR_BASE_BUNDLE_H
#define WEIR_BASE_BUNDLE_H

/* Where a plugin that ships with weir is, in a build or an installation. The caller frees it. */
char *bundled_plugin(const char *name);

/* Defines `const char name[]` as a text file of the source tree. The Makefile lists such files. */
#define BUNDLE_TEXT(name, path)                                                                    \
    __asm__(".pushsection .rodata\n" #name ": .incbin \"" path "\"\n.byte 0\n.popsection");        \
    extern const char name[] /* NOLINT(bugprone-macro-parentheses) */

#endif
