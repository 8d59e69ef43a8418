summary: Advantage actor-critic
class: simreal.learners.a2c:A2C
