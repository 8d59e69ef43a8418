summary: Draw each episode's domain from the table's own, fixed distributions
class: simreal.randomization.samplers.uniform:Uniform
