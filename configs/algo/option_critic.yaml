summary: Option-critic, which learns a few policies and when to change between them
class: simreal.learners.option_critic:OptionCritic
