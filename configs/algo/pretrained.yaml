summary: A task's shipped skills as they are, in a run that can be scored and exported
class: simreal.learning.algorithms.skills:Skills
preset_of: skills
# Its warm-up never ends, so nothing is learned. It records the ranges that the inputs have.
training: {worlds: 256, steps: 130_000}
algo: {skills: "simreal:walker_skills.pt", warmup_steps: 1_000_000_000_000, normalize_observations: false, replay_size: 1000, hindsight_share: 0, reachability: {probe_share: 1, replay_size: 1000}}
