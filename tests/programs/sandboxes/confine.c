/* confine RULE... COMMAND...: runs the command under the filters of filters.h. */
#include "filters.h"

int main(int argc, char **argv) {
    while (*++argv && follow_rule(*argv)) {}
    execvp(*argv, argv);
    return 127;
}
