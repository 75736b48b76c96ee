# Evaluate only. Model-written and model-labelled, after the `robot` domain was last trained.
nodes: {
  1: pharmacy, 2: sluice room, 3: workshop, 4: conservatory, 5: room 214, 6: room 215, 7: bay c,
  8: bed 6, 9: bed 16, 10: ingrid, 11: mateo, 12: dr whitlock, 13: fatima, 14: thermometer,
  15: "blanket, green", 16: "blanket, grey", 17: tablet, 18: tablet, 19: torque driver,
  20: scissors, 21: scissors, 22: walking frame, 23: reading glasses, 24: syringes, 25: trolley,
  26: windowsill, 27: cabinet 3, 28: cabinet 8, 29: workbench, 30: kettle, 31: umbrella,
  32: clipboard, 33: jar of screws, 34: laundry basket, 35: defibrillator, 36: elevator,
  37: newspaper, 38: refrigerator, 39: yogurt, 40: fire extinguisher,
}
edges: [10 have 17, 11 have 18, 20 in 1, 21 in 3, 24 in 27, 27 in 1, 29 in 3, 19 on 29, 32 on 25,
        39 in 38, 37 on 26, 26 in 4, 15 on 8, 30 in 4]
requests:
  Bring me the kettle.: BringObject(object=30)
  can you bring me the walking frame: BringObject(object=22)
  Fetch Ingrid's tablet, please.: BringObject(object=17)
  Would you get me the grey blanket?: BringObject(object=16)
  Get the fire extinguisher, now!: BringObject(object=40)
  Could you pass me the scissors from the pharmacy?: BringObject(object=20, source=1)
  Hey robot, go get my umbrella.: BringObject(object=31)
  I need you to bring the defibrillator to bay C.: BringObject(object=35, destination=7)
  Take these syringes to room two fifteen.: BringObject(object=24, destination=6)
  Please carry the laundry basket up to room 214.: BringObject(object=34, destination=5)
  Can I get the newspaper?: BringObject(object=37)
  Give me the clipboard for a second.: BringObject(object=32)
  My eyes are tired, could you bring my reading glasses?: BringObject(object=23)
  Go to the workshop and fetch the torque driver.: BringObject(object=19, source=3)
  Get Dr. Whitlock the thermometer.: BringObject(object=14, destination=12)
  Bring the trolley in here, would you.: BringObject(object=25)
  uh could you get me the yogurt from the refrigerator: BringObject(object=39, source=38)
  Run this clipboard over to Fatima.: BringObject(object=32, destination=13)
  I want the green blanket brought to bed sixteen.: BringObject(object=15, destination=9)
  Any chance you could grab me the jar of screws?: BringObject(object=33)
  Let me have the thermometer.: BringObject(object=14)
  Move the walking frame to the conservatory.: BringObject(object=22, destination=4)
  Bring over Mateo's tablet when you have a sec.: BringObject(object=18)
  Take the scissors in the workshop to Ingrid.: BringObject(object=21, destination=10)
  Take me to room 215.: GuidePerson(location=6)
  please take me to bed six: GuidePerson(location=8)
  Could you take us to the sluice room?: GuidePerson(location=2)
  Lead me to Mateo.: GuidePerson(location=11)
  Can you show me the way to the elevator?: GuidePerson(location=36)
  Walk me back to bay C.: GuidePerson(location=7)
  Would you guide Ingrid to the conservatory?: GuidePerson(person=10, location=4)
  Hi, I'm new here, take me to the pharmacy please.: GuidePerson(location=1)
  Bring us over to bed 16.: GuidePerson(location=9)
  Show Dr. Whitlock to room two fourteen.: GuidePerson(person=12, location=5)
  Take me to wherever the trolley is.: GuidePerson(location=25)
  Go to the workshop.: GotoLocation(location=3)
  go to bed 16: GotoLocation(location=9)
  Please go to room two fifteen.: GotoLocation(location=6)
  Can you head to the pharmacy?: GotoLocation(location=1)
  Drive back to bay C.: GotoLocation(location=7)
  Now go over to the windowsill.: GotoLocation(location=26)
  Make your way to the sluice room, thanks.: GotoLocation(location=2)
  Come to the conservatory.: GotoLocation(location=4)
  Go stand next to cabinet 3.: GotoLocation(location=27)
  Wait for me at the elevator.: GotoLocation(location=36)
  You're needed in room 214.: GotoLocation(location=5)
  Go to Dr. Whitlock, she wants you.: GotoLocation(location=12)
  Roll on over to the workbench.: GotoLocation(location=29)
  Put the clipboard on the workbench.: PutObject(object=32, receptacle=29)
  put the thermometer in cabinet eight: PutObject(object=14, receptacle=28)
  Could you put Mateo's tablet on the windowsill?: PutObject(object=18, receptacle=26)
  Place the syringes on the trolley, please.: PutObject(object=24, receptacle=25)
  Drop the grey blanket into the laundry basket.: PutObject(object=16, receptacle=34)
  Put the yogurt back in the fridge.: PutObject(object=39, receptacle=38)
  Can you leave the umbrella by the elevator?: PutObject(object=31, receptacle=36)
  Lay the green blanket on bed 16.: PutObject(object=15, receptacle=9)
  Grab the kettle and set it on the trolley.: PutObject(object=30, receptacle=25)
  Put down the torque driver.: PutObject(object=19)
  Tuck the newspaper under bed six.: PutObject(object=37, receptacle=8)
  I want you to put my reading glasses in cabinet 3.: PutObject(object=23, receptacle=27)
  Give the umbrella to Ingrid.: GiveObject(object=31, recipient=10)
  give fatima the syringes: GiveObject(object=24, recipient=13)
  Please hand the torque driver to Mateo.: GiveObject(object=19, recipient=11)
  Can you give Dr. Whitlock the clipboard?: GiveObject(object=32, recipient=12)
  Pass the grey blanket to Fatima, will you?: GiveObject(object=16, recipient=13)
  Give Ingrid's tablet to Mateo.: GiveObject(object=17, recipient=11)
  Would you mind handing Ingrid the newspaper?: GiveObject(object=37, recipient=10)
  Let Mateo have the jar of screws.: GiveObject(object=33, recipient=11)
  Find the thermometer.: FindObject(object=14)
  find me mateo's tablet: FindObject(object=18)
  Could you look for the green blanket?: FindObject(object=15)
  Show me cabinet eight.: FindObject(object=28)
  Can you show me where the defibrillator is?: FindObject(object=35)
  Go and find Fatima for me.: FindObject(object=13)
  I've lost my reading glasses, help me look for them.: FindObject(object=23)
  Search for the jar of screws.: FindObject(object=33)
  Please show me the scissors in the pharmacy.: FindObject(object=20)
  Try to find the walking frame, it's urgent.: FindObject(object=22)
  Pick up the umbrella.: PickupObject(object=31)
  Could you pick up the green blanket?: PickupObject(object=15)
  Grab the torque driver off the workbench.: PickupObject(object=19, source=29)
  Hold the clipboard, please.: PickupObject(object=32)
  follow me: FollowPerson
  Can you follow me?: FollowPerson
  Okay robot, follow us.: FollowPerson
  Come along with me, please.: FollowPerson
  Follow Dr. Whitlock.: FollowPerson(person=12)
  Follow me, I'll show you around.: FollowPerson
  This way, keep up.: FollowPerson
  Come here.: ComeHere
  Could you come a bit closer?: ComeHere
  Come back here, please.: ComeHere
  Stop!: Stop
  robot stop: Stop
  Stop now, please.: Stop
  No, no, stop!: Stop
  Can you stop for a moment?: Stop
  Stop, you're going to hit the door!: Stop
  Don't move.: Stop
  Wait right there.: Stop
non_requests:
  - Hi there, long time no see.
  - Did you have a good weekend?
  - I think it might snow tonight.
  - My knee's been playing up again.
  - We went to the coast with the kids.
  - Take your time, there's no rush.
  - Give it a week and you'll be fine.
  - Get some sleep, you look exhausted.
  - Go easy on him, he's new.
  - Come off it, nobody believes that.
  - Put simply, we can't afford it.
  - That brings me to my next point.
  - I just can't stop eating these biscuits.
  - Show some respect.
  - Bring a friend if you like.
  - Follow your gut.
  - Find out what she wants first.
  - Give me strength.
  - Take a deep breath.
  - It goes without saying.
  - Stop me if I've told you this one.
  - Pick a number between one and ten.
  - Hold your horses.
  - Leave me out of it.
  - Let's get this over with.
  - Say hello to Mateo for me.
  - Sorry, I didn't catch that.
  - Well, there you go.
  - You get what you pay for.
  - The traffic was stop and go all morning.
  - Could be worse, I suppose.
  - Please, call me Ingrid.
  - Get the picture?
  - Give Fatima a ring tomorrow.
  - And they're going to the final for the first time since 1998!
  - The umbrella is next to the elevator.
  - That's Mateo's tablet.
  - There are two blankets in room 214.
  - We're in the workshop now.
  - I moved the trolley to bay C.
  - Ingrid has the reading glasses.
  - Fatima brought me the thermometer.
  - I gave the newspaper to Ingrid.
  - Dr. Whitlock went to the pharmacy.
  - The kettle belongs in the conservatory.
  - Someone put the clipboard on bed 6.
  - I'll take the syringes to room 215 myself.
  - I need to go to the sluice room.
  - We should put the defibrillator in bay C.
  - Mateo always leaves the scissors on the workbench.
  - They told me to go to room 214.
  - I was going to bring the walking frame.
  - Cleaners put the laundry basket in the sluice room.
  - I can't find my umbrella anywhere.
  - Fatima is taking Ingrid to the conservatory.
  - The trolley won't stop squeaking.
  - A dog followed me to work.
  - You took the wrong tablet.
  - Don't bring me the kettle.
  - Do not go into the sluice room.
  - Please don't follow me.
  - You don't need to fetch the clipboard.
  - Never give the syringes to Mateo.
  - Ingrid said, bring me the newspaper, so I did.
  - When you get to the pharmacy it's on the left.
  - To get to the workshop you need a badge.
  - Finding the thermometer took an hour.
  - Thank you for taking me to bed 16.
  - I wish someone would bring me a yogurt.
  - Nobody goes to room 215 any more.
  - Where's the torque driver?
  - where is ingrid
  - What is on the trolley?
  - Is the yogurt still in the refrigerator?
  - Who's in bed sixteen?
  - How many blankets do we have?
  - Where do the scissors go?
  - When did you see the clipboard?
  - Whose tablet is this?
  - Have you been to the workshop?
  - Did you give the umbrella to Fatima?
  - Has anyone found my reading glasses?
  - Can you remember where the kettle was?
  - Could you tell me who has the thermometer?
  - Do I put the syringes in cabinet 3?
  - Should we bring the walking frame?
  - May I take the newspaper?
  - Who's going to bay C?
  - Why are you going to the pharmacy?
  - Will Mateo bring the trolley?
  - What did you put on the windowsill?
  - Are you coming with me or not, Ingrid?
  - Does this elevator stop at the third floor?
  - How do I get to the conservatory?
  - Can you hear me?
  - Describe the green blanket.
  - List everything in cabinet eight.
  - Were you looking for the fire extinguisher?
  - Do you want me to fetch the defibrillator?
  - Is Dr. Whitlock coming here?
