summary: Twin delayed DDPG, a deterministic actor that learns from replayed steps
class: simreal.learners.td3:TD3
untuned: {worlds: 32, steps: 300_000}
