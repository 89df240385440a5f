"""The programs that stand in front of the servers. They import little, to stay small."""
