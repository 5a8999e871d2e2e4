"""Item embeddings: walks, Item2vec, DeepWalk, Node2vec and EGES."""
