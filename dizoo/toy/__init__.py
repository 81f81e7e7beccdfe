"""Small tasks that can show what a method does. Use them as `dizoo.toy:DeepSea-v0` and so on."""

import gymnasium as gym

gym.register("Catch-v0", "dizoo.toy.catch:Catch")
gym.register("DeepSea-v0", "dizoo.toy.deep_sea:DeepSea")
gym.register("TwoGoals-v0", "dizoo.toy.two_goals:TwoGoals", max_episode_steps=25)
gym.register("TwoGoalsByChoices-v0", "dizoo.toy.two_goals:TwoGoalsByChoices", max_episode_steps=25)
gym.register("Road-v0", "dizoo.toy.road:Road", max_episode_steps=200)
gym.register("Reach-v0", "dizoo.toy.reach:Reach", max_episode_steps=50)
gym.register("Maze-v0", "dizoo.toy.maze:Maze")
gym.register("BitFlip-v0", "dizoo.toy.bit_flip:BitFlip")
gym.register("Track-v0", "dizoo.toy.track:Track", max_episode_steps=100)
gym.register("Cue-v0", "dizoo.toy.cue:Cue", max_episode_steps=60)
gym.register("Obstacle-v0", "dizoo.toy.obstacle:Obstacle", max_episode_steps=150)
gym.register("Rovers-v0", vector_entry_point="dizoo.toy.rovers:Rovers")
