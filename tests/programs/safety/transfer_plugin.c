/* A library with a function that is long enough to patch. */
volatile long calls;

void in_plugin(void) { calls += 3; }
