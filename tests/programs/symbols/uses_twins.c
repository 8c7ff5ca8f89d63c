int start(long scale);

int main(void) { return start(1); }
