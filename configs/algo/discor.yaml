summary: SAC that trusts the steps whose targets are accurate (DisCor)
class: simreal.learners.sac:SAC
preset_of: sac
untuned: {worlds: 32, steps: 300_000}
algo: {discor: true}
