/* Just enough start-up to run a bundle's self-test on a Cortex-M4F under QEMU. See docs/deployment.md. */
extern void _start(void);

static void reset(void) {
    *(volatile unsigned *)0xE000ED88 |= 0xFu << 20; /* switch the FPU on */
    __asm__ volatile("dsb; isb");
    _start();
}

__attribute__((section(".vec"), used)) static const struct {
    unsigned stack_top;
    void (*reset)(void);
} vectors = {0x20010000, reset};
